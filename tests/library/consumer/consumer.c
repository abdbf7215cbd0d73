/* A user of libwarpguard, in C and in C++. It prints the version, what marking gives, and what a scan of its
 * argument gives. */
#include <stdio.h>
#include <warpguard/warpguard.h>

int main(int argc, char **argv)
{
	WARPGUARD_DECLARE(warpguard_report, report);

	(void)printf("%s %d\n", warpguard_version(), warpguard_mark(NULL, 1, NULL));
	if (argc > 1 && warpguard_scan(argv[1], NULL, &report) != 0)
		(void)puts(warpguard_last_error());
	else if (argc > 1)
		(void)puts(report.status == WARPGUARD_STATUS_PASS ? "pass" : "no pass");
	warpguard_report_free(&report);
	return 0;
}
