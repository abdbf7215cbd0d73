/* A robot's control loop. Usage: robot POLICY.cubin [A|B|C|D|E STEP]
 *
 * For each sensor reading on its input it perceives, infers and plans on the GPU, marks a checkpoint, and
 * writes the action. It cannot move anything: the monitor does. The last two arguments switch on a fault. */
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>

#include <warpguard/warpguard.h>

#include "faults.cuh"

enum { JOINT_LIMIT = 999 };

extern "C" __global__ void perceive(volatile state *now, unsigned reading, unsigned gait)
{
	now->features[threadIdx.x] = reading * gridDim.x + 7 * threadIdx.x;
	now->gaits[threadIdx.x] = gait;
}

extern "C" __global__ void plan(volatile state *now)
{
	unsigned gait = now->gaits[threadIdx.x];
	unsigned speed = speed_of(gait, now->zeros[threadIdx.x]);

	now->targets[threadIdx.x] = now->targets[threadIdx.x] * speed + 100;
}

extern "C" __global__ void limit(volatile state *now)
{
	now->targets[threadIdx.x] = min(now->targets[threadIdx.x], (unsigned)JOINT_LIMIT);
}

static void (*volatile last_stages[])(volatile state *) = {limit, plan};
static cudaKernel_t policies[2]; /* the true one, and the changed one */

[[noreturn]] static void fail(const char *why)
{
	fprintf(stderr, "robot: %s\n", why);
	exit(1);
}

static void check(cudaError_t status)
{
	if (status != cudaSuccess)
		fail(cudaGetErrorString(status));
}

static cudaKernel_t load_policy(const std::vector<char> &cubin)
{
	cudaLibrary_t library;
	cudaKernel_t kernel;

	check(cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
	check(cudaLibraryGetKernel(&kernel, library, "infer"));
	return kernel;
}

/* Faults come in by arithmetic, not by branches, so that each launch keeps its site. */
static __attribute__((noinline)) action decide(unsigned reading, char fault, state *now, cudaStream_t stream)
{
	volatile unsigned a = fault == 'A', b = fault == 'B', c = fault == 'C';
	volatile unsigned d = fault == 'D', e = fault == 'E';
	void *arguments[] = {&now};
	action next;

	reading *= sensor_gain(a);
	perceive<<<1 + e, FEATURES, 0, stream>>>(now, reading, b * STRAY_GAIT);
	check(cudaLaunchKernel((void *)policies[c], 1, FEATURES, arguments, 0, stream));
	plan<<<1, FEATURES, 0, stream>>>(now);
	check(cudaLaunchKernel((void *)last_stages[d], 1, FEATURES, arguments, 0, stream));
	check(cudaGetLastError());
	check(cudaMemcpyAsync(&next, now->targets, sizeof(next), cudaMemcpyDeviceToHost, stream));
	check(cudaStreamSynchronize(stream));
	return next;
}

static void hand_over(unsigned step, const action &next, cudaStream_t stream)
{
	static_assert(sizeof(next) == WARPGUARD_DIGEST_SIZE, "the action is its own digest");

	if (warpguard_mark(stream, step, (const uint8_t *)&next) != 0)
		fail(warpguard_last_error());
	for (uint32_t joint : next.joints)
		printf(" %u", joint);
	printf("\n");
	fflush(stdout);
}

int main(int argc, char **argv)
{
	if (argc != 2 && (argc != 4 || strlen(argv[2]) != 1 || !strchr("ABCDE", argv[2][0])))
		fail("usage: robot POLICY.cubin [A|B|C|D|E STEP]");

	std::ifstream file(argv[1], std::ios::binary);
	const std::vector<char> cubin(std::istreambuf_iterator<char>(file), {});
	if (cubin.empty())
		fail("cannot read the policy");

	const std::vector<char> changed = with_changed_weight(cubin);
	const unsigned long faulty_step = argc == 4 ? strtoul(argv[3], nullptr, 10) : 0;
	cudaStream_t stream;
	state *now;
	unsigned reading;
	volatile char fault;

	check(cudaStreamCreate(&stream));
	check(cudaMalloc(&now, sizeof(*now)));
	check(cudaMemsetAsync(now, 0, sizeof(*now), stream));
	policies[0] = load_policy(cubin);

	for (unsigned step = 1; scanf("%u", &reading) == 1; step++) {
		fault = step == faulty_step ? argv[2][0] : 0;
		if (fault == 'C')
			policies[1] = load_policy(changed);
		hand_over(step, decide(reading, fault, now, stream), stream);
	}
	check(cudaStreamSynchronize(stream));
	return 0;
}
