/* The workload of checkpoints.py. Usage: checkpoints mark|synchronize
 *
 * For each line of input it launches a traced kernel, puts a checkpoint behind it, and prints the time at
 * which the kernel's last write arrived, in nanoseconds of CLOCK_MONOTONIC. */
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include <warpguard/warpguard.h>

/* Kernels last up to the agent's longest pause, so that they end at any point of it. */
enum { LONGEST_NS = 1000 * 1000, THREADS = 128 };

static __device__ __noinline__ unsigned doubled(unsigned value)
{
	return 2 * value;
}

static __device__ __noinline__ unsigned squared(unsigned value)
{
	return value * value;
}

__device__ unsigned (*volatile stages[])(unsigned) = {doubled, squared};
__device__ unsigned results[THREADS];

static __device__ __forceinline__ uint64_t gpu_nanoseconds()
{
	uint64_t now;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	return now;
}

extern "C" __global__ void work(unsigned step, unsigned nanoseconds, volatile unsigned *ended)
{
	for (uint64_t end = gpu_nanoseconds() + nanoseconds; gpu_nanoseconds() < end;)
		continue;
	results[threadIdx.x] = stages[step % 2](threadIdx.x);
	__syncthreads();
	if (threadIdx.x == 0)
		*ended = step;
	__threadfence_system();
}

[[noreturn]] static void fail(const char *why)
{
	fprintf(stderr, "checkpoints: %s\n", why);
	exit(1);
}

static void check(cudaError_t status)
{
	if (status != cudaSuccess)
		fail(cudaGetErrorString(status));
}

static volatile bool marks; /* so that the compiler makes one launch site for both ways */

static __attribute__((noinline)) void run_step(unsigned step, volatile unsigned *ended, cudaStream_t stream)
{
	timespec now;

	work<<<1, THREADS, 0, stream>>>(step, (unsigned)rand() % LONGEST_NS, ended);
	check(cudaGetLastError());
	if (marks && warpguard_mark(stream, step, nullptr) != 0)
		fail(warpguard_last_error());
	while (*ended != step)
		continue;
	clock_gettime(CLOCK_MONOTONIC, &now);
	if (!marks)
		check(cudaStreamSynchronize(stream));
	printf("%lld\n", now.tv_sec * 1000000000LL + now.tv_nsec);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	cudaStream_t stream;
	unsigned *ended;

	if (argc != 2)
		fail("usage: checkpoints mark|synchronize");
	marks = strcmp(argv[1], "mark") == 0;
	check(cudaHostAlloc((void **)&ended, sizeof(*ended), cudaHostAllocMapped));
	check(cudaStreamCreate(&stream));
	*ended = 0;
	for (unsigned step = 1; getchar() != EOF; step++)
		run_step(step, ended, stream);
	check(cudaStreamSynchronize(stream));
	return 0;
}
