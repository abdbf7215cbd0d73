/* Every call that launches a kernel, graphs aside. */
#include <stdlib.h>

#include "runtime/capture.h"
#include "runtime/context.h"
#include "runtime/driver.h"
#include "runtime/kernel.h"
#include "runtime/session.h"

#define SHAPE grid_x, grid_y, grid_z, block_x, block_y, block_z, shared

enum { MAX_DEVICES = 256 };

struct launch {
	CUfunction function; /* NULL if nothing is launched */
	struct kernel kernel;
};

static struct launch begin(CUfunction function, CUstream stream)
{
	struct launch launch = {.function = NULL};

	if (!function || capture_holds(stream))
		return launch;
	launch = (struct launch){function, kernel_find(function, stream)};
	if (launch.kernel.checked)
		context_prepare(context_of(stream));
	kernel_admit(&launch.kernel);
	kernel_before_launch(&launch.kernel);
	return launch;
}

static CUresult end(struct launch *launch, CUresult result)
{
	if (launch->function)
		kernel_after_launch(&launch->kernel, launch->function, result == DRIVER_OK);
	return result;
}

CUresult cuLaunchKernel(LAUNCH_PARAMETERS, void **extra)
{
	struct launch launch = begin(function, stream);

	return end(&launch, DRIVER(cuLaunchKernel)(function, SHAPE, stream, arguments, extra));
}

CUresult cuLaunchKernel_ptsz(LAUNCH_PARAMETERS, void **extra)
{
	struct launch launch = begin(function, per_thread(stream));

	return end(&launch, DRIVER(cuLaunchKernel_ptsz)(function, SHAPE, stream, arguments, extra));
}

CUresult cuLaunchCooperativeKernel(LAUNCH_PARAMETERS)
{
	struct launch launch = begin(function, stream);

	return end(&launch, DRIVER(cuLaunchCooperativeKernel)(function, SHAPE, stream, arguments));
}

CUresult cuLaunchCooperativeKernel_ptsz(LAUNCH_PARAMETERS)
{
	struct launch launch = begin(function, per_thread(stream));

	return end(&launch, DRIVER(cuLaunchCooperativeKernel_ptsz)(function, SHAPE, stream, arguments));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra)
{
	struct launch launch = config ? begin(function, config->stream) : begin(NULL, NULL);

	return end(&launch, DRIVER(cuLaunchKernelEx)(config, function, arguments, extra));
}

CUresult cuLaunchKernelEx_ptsz(const CUlaunchConfig *config, CUfunction function, void **arguments,
                               void **extra)
{
	struct launch launch = config ? begin(function, per_thread(config->stream)) : begin(NULL, NULL);

	return end(&launch, DRIVER(cuLaunchKernelEx_ptsz)(config, function, arguments, extra));
}

CUresult cuLaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS *list, unsigned count, unsigned flags)
{
	/* The driver refuses more entries than there are devices. */
	unsigned known = list && count <= MAX_DEVICES ? count : 0;
	struct launch launches[MAX_DEVICES];
	CUresult result;

	for (unsigned i = 0; i < known; i++)
		launches[i] = begin(list[i].function, list[i].stream);
	result = DRIVER(cuLaunchCooperativeKernelMultiDevice)(list, count, flags);
	for (unsigned i = 0; i < known; i++)
		(void)end(&launches[i], result);
	if (result == DRIVER_OK && known != count)
		session_tell(REQUEST_GAP, "a launch on %u devices was not followed", count);
	return result;
}

CUresult cuLaunch(CUfunction function)
{
	struct launch launch = begin(function, NULL);

	return end(&launch, DRIVER(cuLaunch)(function));
}

CUresult cuLaunchGrid(CUfunction function, int width, int height)
{
	struct launch launch = begin(function, NULL);

	return end(&launch, DRIVER(cuLaunchGrid)(function, width, height));
}

CUresult cuLaunchGridAsync(CUfunction function, int width, int height, CUstream stream)
{
	struct launch launch = begin(function, stream);

	return end(&launch, DRIVER(cuLaunchGridAsync)(function, width, height, stream));
}
