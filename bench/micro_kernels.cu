/* The kernels of micro.cu: a loop whose body is one basic block of float64 operations. */
template <unsigned Operations> __device__ void loop(unsigned *results, unsigned count)
{
	unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
	double value = id;

#pragma unroll 1
	for (unsigned i = 0; i < count; i++) {
#pragma unroll
		for (unsigned j = 0; j < Operations; j++)
			value = fma(value, 0.9999999, 0.25);
	}
	results[id] = __double2loint(value) ^ __double2hiint(value);
}

#define KERNEL(operations)                                                                                   \
	extern "C" __global__ void work_##operations(unsigned *results, unsigned count)                      \
	{                                                                                                    \
		loop<operations>(results, count);                                                            \
	}

KERNEL(4)
KERNEL(32)
KERNEL(256)
KERNEL(2048)
