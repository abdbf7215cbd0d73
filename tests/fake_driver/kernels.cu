/* Real code for the fake driver to load. It never runs. */
typedef int (*operation)(int);

__device__ __noinline__ int twice(int x)
{
	return 2 * x;
}

__device__ __noinline__ int square(int x)
{
	return x * x;
}

__device__ operation operations[] = {twice, square};

__device__ __noinline__ int apply(int which, int x)
{
	return operations[which](x) + 1;
}

extern "C" __global__ void plain(int *out)
{
	*out = 1;
}

extern "C" __global__ void dispatch(int *out)
{
	out[0] = apply(out[1], out[2]);
}

__global__ void templated(float *out, int which)
{
	*out = apply(which, 3);
}

#ifdef RECURSIVE
__device__ __noinline__ int descend(int depth)
{
	volatile int frame[4];

	frame[depth & 3] = depth;
	return depth ? descend(depth - 1) + descend(depth / 2) + frame[depth & 3] : 0;
}

extern "C" __global__ void recurse(int *out)
{
	out[0] = descend(out[1]);
}
#endif

#ifdef WILD
/* No function here has this prototype, so the call cannot be checked. */
extern "C" __global__ void wild(double (*function)(double, double, double, char), double *out)
{
	*out = function(1, 2, 3, 4);
}

extern "C" __global__ void parent(double *out)
{
#if WILD == 2
	wild<<<1, 1>>>(nullptr, out);
#endif
}
#endif
