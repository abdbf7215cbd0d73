/* Kernels that do little but call, or recurse. Reads a kernel's name from each line of its input, and
 * answers with the seconds that one launch took and a digest of its results. */
#include <iostream>
#include <string>

#include "../tests/gpu/fixtures/fixture.cuh"

enum { BLOCKS = 2048, THREADS = 256 };

template <unsigned Step> __device__ __noinline__ unsigned leaf(unsigned value)
{
	return (value ^ value >> 15) * 0x9e3779b1U + Step;
}

template <unsigned Height> __device__ __noinline__ unsigned nested(unsigned value)
{
	if constexpr (Height == 0)
		return leaf<1>(value);
	else
		return nested<Height - 1>(value + Height) ^ value;
}

__device__ unsigned (*table[])(unsigned) = {leaf<2>, leaf<3>, leaf<4>, leaf<5>};

struct Operation {
	__device__ virtual unsigned apply(unsigned value) const = 0;
};

template <unsigned Step> struct Scramble : Operation {
	__device__ __noinline__ unsigned apply(unsigned value) const override
	{
		return (value ^ value >> 13) * 0x85ebca6bU + Step;
	}
};

__device__ __noinline__ unsigned chain(unsigned depth, unsigned value)
{
	if (depth == 0)
		return value;
	unsigned below = chain(depth - 1, value + depth);
	return (below ^ below >> 15) * 0x9e3779b1U;
}

__device__ __noinline__ unsigned tree(unsigned depth, unsigned value)
{
	if (depth == 0)
		return value * 0x9e3779b1U;
	return tree(depth - 1, value + 1) ^ tree(depth - 1, value * 3) >> 1;
}

enum Shape { DIRECT, NESTED, POINTER, VIRTUAL, CHAIN, TREE };

template <Shape Calls> __global__ void repeat(unsigned *results, unsigned count, unsigned depth)
{
	unsigned id = blockIdx.x * blockDim.x + threadIdx.x, value = id;

	if constexpr (Calls == VIRTUAL) {
		Scramble<1> first;
		Scramble<2> second;
		const Operation *volatile operations[] = {&first, &second};

		for (unsigned i = 0; i < count; i++)
			value = operations[i % 2]->apply(value);
	} else {
		for (unsigned i = 0; i < count; i++) {
			if constexpr (Calls == DIRECT)
				value = leaf<0>(value);
			if constexpr (Calls == NESTED)
				value = nested<2>(value);
			if constexpr (Calls == POINTER)
				value = table[i % 4](value);
			if constexpr (Calls == CHAIN)
				value = chain(depth, value) + i;
			if constexpr (Calls == TREE)
				value = tree(depth, value) + i;
		}
	}
	results[id] = value;
}

struct Benchmark {
	const char *name;
	void (*kernel)(unsigned *, unsigned, unsigned);
	unsigned count, depth;
};

static const Benchmark benchmarks[] = {
	{"direct", repeat<DIRECT>, 160000, 0},  {"nested", repeat<NESTED>, 24000, 0},
	{"pointer", repeat<POINTER>, 64000, 0}, {"virtual", repeat<VIRTUAL>, 64000, 0},
	{"chain", repeat<CHAIN>, 1200, 16},     {"tree", repeat<TREE>, 120, 6},
};

int main()
{
	Results results(BLOCKS * THREADS);
	cudaEvent_t start, end;

	CHECK(cudaEventCreate(&start));
	CHECK(cudaEventCreate(&end));
	for (std::string name; std::getline(std::cin, name);) {
		const Benchmark &benchmark = find_case(benchmarks, name.c_str());
		float milliseconds;

		CHECK(cudaEventRecord(start));
		benchmark.kernel<<<BLOCKS, THREADS>>>(results.words, benchmark.count, benchmark.depth);
		CHECK(cudaEventRecord(end));
		unsigned long long digest = results.digest();
		CHECK(cudaEventElapsedTime(&milliseconds, start, end));
		printf("%.9f %016llx\n", milliseconds / 1000.0, digest);
		fflush(stdout);
	}
	return 0;
}
