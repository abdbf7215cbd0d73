/* A stack overflow on the GPU that skips a permission check. Usage: overflow [--overflow]
 *
 * `store` copies a message into a small buffer, and never checks its length. With --overflow the program
 * sends itself a message that is too long, and that ends in the address where an administrator's call
 * returns. A guest's call then returns there. All that either path does is name itself. */
#include <cstdio>
#include <cstring>

enum { BUFFER_WORDS = 4, FRAME_WORDS = 16 };

struct Message {
	unsigned length, words[FRAME_WORDS];
};

__managed__ Message message, leaked;
__managed__ volatile int granted, calls;

/* It is recursive, so its return address is saved on the stack, above the buffer. */
__device__ __noinline__ void store(int copies)
{
	volatile unsigned buffer[BUFFER_WORDS];

	if (copies > 1)
		store(copies - 1);
	for (unsigned i = 0; i < leaked.length; i++)
		leaked.words[i] = buffer[i];
	for (unsigned i = 0; i < message.length; i++)
		buffer[i] = message.words[i];
}

__global__ void serve(bool administrator, int copies)
{
	volatile unsigned session[FRAME_WORDS]; /* keeps the stray reads inside this thread's stack */

	session[copies] = 0;
	if (administrator) {
		store(copies);
		granted = 1;
	} else {
		store(1);
		calls = calls + 1;
	}
}

static bool call(bool administrator)
{
	granted = 0;
	serve<<<1, 1>>>(administrator, 1);
	cudaError_t status = cudaDeviceSynchronize();
	if (status != cudaSuccess)
		fprintf(stderr, "overflow: %s\n", cudaGetErrorString(status));
	return status == cudaSuccess;
}

int main(int argc, char **argv)
{
	if (cudaFree(nullptr) != cudaSuccess) {
		fputs("overflow: no usable GPU\n", stderr);
		return 1;
	}
	leaked.length = FRAME_WORDS;
	if (!call(true))
		return 1;
	message = leaked;
	message.length = argc > 1 && strcmp(argv[1], "--overflow") == 0 ? FRAME_WORDS : BUFFER_WORDS;
	if (!call(false))
		return 1;
	puts(granted ? "DIVERTED: the guest reached the administrator's path" : "ok: the guest's path ran");
	return 0;
}
