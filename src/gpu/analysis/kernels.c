#include "gpu/analysis/kernels.h"

#include <stdlib.h>

#include "gpu/analysis/describe.h"

bool kernels_of_cubin(struct slice cubin, struct kernel_list *list, struct error *err)
{
	struct program program = {0};
	struct points points = {0};
	struct cubin opened;

	*list = (struct kernel_list){0};
	bool done = cubin_open(&opened, cubin, err) && program_analyse(&program, &opened, err) &&
	            ((points_find(&points, &program) && describe_kernels(list, &program, &points, true)) ||
	             FAIL_NO_MEMORY(err));
	points_free(&points);
	program_free(&program);
	cubin_close(&opened);
	return done;
}

void kernel_list_free(struct kernel_list *list)
{
	for (size_t i = 0; i < list->kernels.count; i++) {
		free(list->kernels.items[i].symbol);
		buffer_free(&list->kernels.items[i].graph);
		buffer_free(&list->kernels.items[i].codes);
		free(list->kernels.items[i].places.items);
	}
	free(list->kernels.items);
	*list = (struct kernel_list){0};
}
