/* Knows nothing of WarpGuard. For each line "HOW INDEX" it launches a kernel that jumps by INDEX, and waits
 * for it in that way. */
#include "../fixtures/jump.cuh"

__device__ volatile unsigned indices[LANES], zeros[LANES];

extern "C" __global__ void jump_kernel(unsigned wanted, volatile unsigned *path)
{
	indices[threadIdx.x] = wanted;

	unsigned index = indices[threadIdx.x];

	*path = jump(index, zeros[threadIdx.x]);
}

static __attribute__((noinline)) void step(const char *how, unsigned index, unsigned *path,
                                           cudaStream_t stream, cudaEvent_t event)
{
	jump_kernel<<<1, LANES, 0, stream>>>(index, path);
	CHECK(cudaEventRecord(event, stream));
	if (strcmp(how, "device") == 0)
		CHECK(cudaDeviceSynchronize());
	else if (strcmp(how, "stream") == 0)
		CHECK(cudaStreamSynchronize(stream));
	else
		CHECK(cudaEventSynchronize(event));
	puts(*path == PATH_NORMAL ? "normal" : *path == PATH_DIVERTED ? "diverted" : "other");
	fflush(stdout);
}

int main()
{
	cudaStream_t stream;
	cudaEvent_t event;
	unsigned *path, index;
	char how[16];

	CHECK(cudaHostAlloc((void **)&path, sizeof(*path), cudaHostAllocMapped));
	CHECK(cudaStreamCreate(&stream));
	CHECK(cudaEventCreate(&event));
	while (scanf("%15s %u", how, &index) == 2)
		step(how, index, path, stream, event);
	return 0;
}
