// Brings in the static CUDA runtime, and a fatbin.
__global__ void clear(float *data)
{
	data[threadIdx.x] = 0;
}

int main()
{
	clear<<<1, 32>>>(nullptr);
	return cudaDeviceSynchronize();
}
