/* Two launches of one kernel in one function, through nvcc's stubs. The real cudart cannot run on the fake
 * driver, so the linker puts the functions below in its place. They take two frames, as it does. */
#include <stdlib.h>

#include <cuda.h>

#define OWN_FRAME __attribute__((noinline, noclone))

extern "C" CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device);

static CUfunction function;
static volatile int failed;

OWN_FRAME static void call_driver()
{
	failed = failed | cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
}

extern "C" {
OWN_FRAME cudaError_t __wrap___cudaLaunchKernel(cudaKernel_t, dim3, dim3, void **, size_t, cudaStream_t)
{
	call_driver();
	return (cudaError_t)failed;
}

unsigned __wrap___cudaPushCallConfiguration(dim3, dim3, size_t, void *)
{
	return 0;
}

cudaError_t __wrap___cudaPopCallConfiguration(dim3 *, dim3 *, size_t *, void *)
{
	return cudaSuccess;
}

cudaError_t __wrap___cudaGetKernel(cudaKernel_t *, const void *)
{
	return cudaSuccess;
}
}

template <typename T> __global__ void store(T *out)
{
	*out = 1;
}

int main(int, char **argv)
{
	CUcontext context;
	CUmodule module;

	if (cuCtxCreate_v2(&context, 0, 0) || cuModuleLoad(&module, argv[1]) ||
	    cuModuleGetFunction(&function, module, "plain"))
		return 1;
	for (int i = atoi(argv[2]); i > 0; i--) {
		store<<<1, 1>>>((int *)nullptr);
		store<<<1, 1>>>((int *)nullptr);
	}
	return failed;
}
