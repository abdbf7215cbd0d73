/* Linked statically, so that nothing can be preloaded into it. */
#include <stdio.h>
#include <string.h>

#include "sweeps.h"

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "be_seen") == 0)
		await_sweep();
	return puts("static") < 0;
}
