/* A kernel that runs until it is told to end, with checkpoint 1 behind it. Usage: held traced|untraced...
 *
 * The first line of input releases the kernel, and is the index of its jump. The program synchronises only
 * after the second, so a verdict before that comes from the mark alone. */
#include <warpguard/warpguard.h>

#include "../fixtures/jump.cuh"

struct Words {
	unsigned started, released, index, path;
};

__device__ volatile unsigned indices[LANES], zeros[LANES];

__device__ __forceinline__ void hold(volatile Words *words)
{
	words->started = 1;
	__threadfence_system();
	while (!words->released)
		__nanosleep(1000);
	__threadfence_system();
}

extern "C" __global__ void traced_kernel(volatile Words *words)
{
	hold(words);
	indices[threadIdx.x] = words->index;

	unsigned index = indices[threadIdx.x];

	words->path = jump(index, zeros[threadIdx.x]);
}

extern "C" __global__ void untraced_kernel(volatile Words *words)
{
	hold(words);
	words->path = PATH_NORMAL;
}

struct Held {
	const char *name;
	void (*kernel)(volatile Words *);
};

static const Held cases[] = {{"traced", traced_kernel}, {"untraced", untraced_kernel}};

static unsigned say_and_read(const char *line)
{
	unsigned number = 0;

	puts(line);
	fflush(stdout);
	return scanf("%u", &number) == 1 ? number : 0;
}

static __attribute__((noinline)) void run(const Held &test, uint64_t number)
{
	volatile Words *words;
	void *arguments[] = {&words};
	cudaStream_t stream;

	CHECK(cudaHostAlloc((void **)&words, sizeof(Words), cudaHostAllocMapped));
	memset((void *)words, 0, sizeof(Words));
	CHECK(cudaStreamCreate(&stream));
	CHECK(cudaLaunchKernel((void *)test.kernel, 1, LANES, arguments, 0, stream));
	if (warpguard_mark(stream, number, nullptr) != 0)
		fail(warpguard_last_error());
	while (!words->started)
		continue;
	words->index = say_and_read("running");
	__sync_synchronize();
	words->released = 1;
	say_and_read("released");
	finish_launch();
	puts(words->path == PATH_NORMAL ? "normal" : words->path == PATH_DIVERTED ? "diverted" : "other");
}

int main(int argc, char **argv)
{
	for (volatile int i = 1; i < argc; i = i + 1)
		run(find_case(cases, argv[i]), i);
	return 0;
}
