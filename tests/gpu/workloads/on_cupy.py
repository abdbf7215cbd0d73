"""CuPy workloads with deterministic results."""

import cupy
import cupyx.scipy.sparse
import cupyx.scipy.special
import steps

RECURSIVE_KERNEL = """
__device__ __noinline__ long long gcd_steps(long long a, long long b)
{
    return b == 0 ? a : gcd_steps(b, a % b) * 3 % 1000003 + a / b;
}
extern "C" __global__ void recurse(long long *out)
{
    out[threadIdx.x] = gcd_steps(0x123456789abcLL + threadIdx.x, 1000 + threadIdx.x);
}
"""

LOAD_CALLBACK = """
__device__ __noinline__ float weight(unsigned long long offset)
{
    return (float)(1.0 / (double)(offset % 7 + 1));
}
__device__ float2 load_weighted(void *data, unsigned long long offset, void *info, void *shared)
{
    float2 value = ((float2 *)data)[offset];
    value.x *= weight(offset);
    value.y *= weight(offset);
    return value;
}
"""


def kernels():
    out = cupy.zeros(256, cupy.int64)
    cupy.RawKernel(RECURSIVE_KERNEL, "recurse")((1,), (256,), (out,))
    yield "raw", out
    values = cupy.random.rand(4096) + 0.1
    yield "divide", values * 1e-310 / values[::-1]
    yield "gammaln", cupyx.scipy.special.gammaln(values * 50)
    yield "zeta", cupyx.scipy.special.zeta(values + 1, values)


def libraries():
    matrix = cupy.random.standard_normal((300, 300))
    yield "curand", matrix
    yield "curand-lognormal", cupy.random.lognormal(size=4096)
    yield "eigh", cupy.linalg.eigh(matrix @ matrix.T)[1]
    yield "svd", cupy.linalg.svd(matrix)[0]
    yield "qr", cupy.linalg.qr(matrix)[0]
    # Small integers add up the same in any order.
    sparse = cupyx.scipy.sparse.csr_matrix(cupy.trunc(matrix / 2))
    yield "spmv", sparse @ cupy.arange(300.0)
    yield "spgemm", (sparse @ sparse).toarray()


def fft_callback():
    signal = cupy.random.rand(16, 1024).astype(cupy.complex64)
    with cupy.fft.config.set_cufft_callbacks(
        cb_load=LOAD_CALLBACK, cb_load_name="load_weighted", cb_ver="jit"
    ):
        spectrum = cupy.fft.fft(signal)
    weights = 1 / (cupy.arange(signal.size).reshape(signal.shape) % 7 + 1)
    assert cupy.allclose(spectrum, cupy.fft.fft(signal * weights), atol=1e-2), "the callback did not run"
    yield "spectrum", spectrum


if __name__ == "__main__":
    cupy.random.seed(0)
    steps.run([kernels, libraries, fft_callback], cupy.asnumpy)
