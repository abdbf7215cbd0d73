/* The bugs behind the faults of classes A, B and C. They corrupt only the robot's own data. */
#pragma once

#include <cstring>
#include <vector>

#include "robot.h"

/* A: what outlives the diverted return is kept out of registers. */
static volatile uintptr_t last_return;
static volatile unsigned passes, goes_back;

static __attribute__((noinline)) void return_or_go_back()
{
	volatile uintptr_t *slot = (uintptr_t *)__builtin_frame_address(0) + 1;
	uintptr_t own = *slot;

	if (goes_back && passes == 1)
		*slot = last_return;
	last_return = own;
}

/* Gives 1. With the fault, the second call returns to the first one's site, and it gives 2. */
static __attribute__((noinline)) unsigned sensor_gain(unsigned fault)
{
	goes_back = fault;
	passes = 0;
	return_or_go_back();
	passes = passes + 1;
	return_or_go_back();
	return passes;
}

/* B: a jump with no bounds check. There are two gaits, and behind their table lies that of a jump that
 * never runs, as `zero` is 0. */
enum { STRAY_GAIT = 2 };

__device__ __forceinline__ unsigned speed_of(unsigned gait, unsigned zero)
{
	unsigned speed;

	asm volatile("{\n"
	             ".reg .pred testing;\n"
	             "gaits: .branchtargets walk, trot;\n"
	             "test_gaits: .branchtargets sprint, stand;\n"
	             "setp.ne.u32 testing, %2, 0;\n"
	             "@testing bra test_jump;\n"
	             "brx.idx %1, gaits;\n"
	             "test_jump: brx.idx %1, test_gaits;\n"
	             "walk: mov.u32 %0, 1; bra done;\n"
	             "trot: mov.u32 %0, 2; bra done;\n"
	             "sprint: mov.u32 %0, 9; bra done;\n"
	             "stand: mov.u32 %0, %2;\n"
	             "done:\n"
	             "}"
	             : "=r"(speed)
	             : "r"(gait), "r"(zero));
	return speed;
}

/* C: a copy of the policy's cubin, in which one bit of one operand differs. */
static std::vector<char> with_changed_weight(std::vector<char> cubin)
{
	const uint32_t weight = POLICY_WEIGHT;
	char *operand = (char *)memmem(cubin.data(), cubin.size(), &weight, sizeof(weight));

	if (operand)
		*operand ^= 1;
	return cubin;
}
