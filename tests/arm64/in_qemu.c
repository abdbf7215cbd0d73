#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "emulation.h"

int prctl(int option, ...)
{
	unsigned long values[4];
	va_list arguments;

	va_start(arguments, option);
	for (int i = 0; i < 4; i++)
		values[i] = va_arg(arguments, unsigned long);
	va_end(arguments);
	if (option == PR_SET_TIMERSLACK && values[0] == SLACK_OF_A_SUBREAPER)
		return (int)syscall(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1UL);
	return (int)syscall(SYS_prctl, option, values[0], values[1], values[2], values[3]);
}
