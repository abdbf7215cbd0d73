/* What the robot's parts share. */
#ifndef ROBOT_H
#define ROBOT_H

#include <stdint.h>

enum { JOINTS = 8, FEATURES = 32, POLICY_WEIGHT = 0x5eed1234 };

/* It has exactly WARPGUARD_DIGEST_SIZE bytes, so it is its own digest. A larger one needs SHA-256. */
struct action {
	uint32_t joints[JOINTS];
};

/* In the GPU's memory. */
struct state {
	uint32_t features[FEATURES], gaits[FEATURES], zeros[FEATURES], targets[FEATURES];
};

#endif
