/* Kernels that do little but call, or recurse. */
#include "worker.cuh"

enum { BLOCKS = 2048, THREADS = 256, STEPS = 10 };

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

int main(int argc, char **argv)
{
	Results results(BLOCKS * THREADS);
	auto launch = [&](auto kernel, unsigned count, unsigned depth = 0) {
		return [=, &results] { kernel<<<BLOCKS, THREADS>>>(results.words, count, depth); };
	};
	const Workload workloads[] = {
		{"direct", STEPS, launch(repeat<DIRECT>, 16000)},
		{"nested", STEPS, launch(repeat<NESTED>, 2400)},
		{"pointer", STEPS, launch(repeat<POINTER>, 6400)},
		{"virtual", STEPS, launch(repeat<VIRTUAL>, 6400)},
		{"chain", STEPS, launch(repeat<CHAIN>, 120, 16)},
		{"tree", STEPS, launch(repeat<TREE>, 12, 6)},
	};

	return serve(workloads, results, argc, argv);
}
