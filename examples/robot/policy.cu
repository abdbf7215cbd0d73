/* The robot's "network". It is a cubin of its own, which the robot loads as it runs. */
#include "robot.h"

extern "C" __global__ void infer(volatile state *now)
{
	uint32_t activation = now->features[threadIdx.x] ^ POLICY_WEIGHT;

	now->targets[threadIdx.x] = 1 + activation % 61;
}
