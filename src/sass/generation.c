#include "sass/generation.h"

#include "base/array.h"

static const struct generation generations[] = {
	{75, 75, false, false, 63, 0xb, 8, 0x28, 0},       {80, 89, false, false, 63, 0xa, 6, 0x28, 0},
	{90, 90, true, false, 63, 0xa, 6, 0x28, 0},        {100, 103, true, false, 255, 0xa, 6, 0x37c, 0x360},
	{110, 110, true, true, 255, 0xa, 6, 0x37c, 0x360}, {120, 121, true, true, 255, 0xa, 6, 0x37c, 0x360},
};

const struct generation *generation_of(unsigned sm)
{
	for (size_t i = 0; i < COUNT_OF(generations); i++)
		if (sm >= generations[i].first_sm && sm <= generations[i].last_sm)
			return &generations[i];
	return NULL;
}
