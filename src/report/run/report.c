#include "report/run/report.h"

#include <strings.h>

#include "report/html/run.h"
#include "report/run/events.h"
#include "report/run/json.h"
#include "report/run/text.h"

static void tell(void *context, const struct run_facts *run, const struct run_news *news)
{
	struct run_printer *printer = context;

	run_text_show(printer, run, news);
	if (printer->events)
		run_event_write(printer, run, news);
}

struct run_observer run_printer_observer(struct run_printer *printer)
{
	return (struct run_observer){tell, printer};
}

bool run_json_write(FILE *out, const struct run_result *result)
{
	json_t *root = run_json(run_result_facts(result));
	bool built = root != NULL;

	(void)json_dumpf(root, out, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	(void)fputc('\n', out);
	json_decref(root);
	return built;
}

bool run_report_write(FILE *out, const char *path, const struct run_result *result)
{
	const char *ending = strrchr(path, '.');

	if (ending && (strcasecmp(ending, ".html") == 0 || strcasecmp(ending, ".htm") == 0))
		return run_html_write(out, run_result_facts(result));
	return run_json_write(out, result);
}
