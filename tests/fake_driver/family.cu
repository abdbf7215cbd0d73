/* A kernel that launches another from the device. It never runs. */
extern "C" __global__ void child(int *out)
{
	*out = 1;
}

extern "C" __global__ void parent(int *out)
{
	child<<<1, 1, 0, cudaStreamFireAndForget>>>(out);
}
