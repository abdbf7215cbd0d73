#include <limits.h>
#include <stdlib.h>

#include "base/file.h"
#include "cli/command.h"
#include "cli/named_files.h"
#include "cli/options.h"
#include "evidence/reader.h"
#include "report/run_json.h"
#include "verify/reading.h"

static const char usage[] =
	"usage: warpguard verify --model DIR [OPTION...] EVIDENCE\n"
	"\n"
	"Checks the evidence that 'warpguard attest --save' wrote, and judges its run against a model.\n"
	"It needs no GPU. EVIDENCE.1 and so on are read as its parts; - is the standard input.\n"
	"\n"
	"  --model DIR    the model\n"
	"  --trust FILE   public keys that may have signed (default: the user's own); may be repeated\n"
	"  --nonce HEX    the challenge that attest was given; without it, freshness is not shown\n"
	"  --report FILE  write the report as JSON\n"
	"  --jobs N       use N threads (default: one for each core)\n"
	"\n"
	"Exit status: 0 passed; 1 a violation, or rejected evidence; 2 a bad model, key or option, or a\n"
	"file that is unreadable or is not evidence; 3 the run is incomplete.\n";

enum { OPTION_MODEL = UCHAR_MAX + 1, OPTION_TRUST, OPTION_NONCE, OPTION_REPORT, OPTION_JOBS };
enum { MOST_JOBS = 1024 };

struct arguments {
	const char *evidence;
	const char *model;
	const char *report;
	ARRAY_OF(const char *) trust_paths;
	struct nonce nonce;
	unsigned jobs;
	bool help;
	struct named_files files;
};

struct verification {
	struct model *model;
	struct trust trust;
	struct output output;
	struct crew *crew;
	struct evidence_reader *reader;
	struct verifier *verifier;
	struct run_report report;

	struct run_evidence evidence;
	char signer[FINGERPRINT_SIZE];
	char nonce[NONCE_HEX_SIZE];
	struct error error;
};

static bool take_option(struct arguments *arguments, int option, struct error *err)
{
	const char *value = optarg ? optarg : "";

	switch (option) {
	case OPTION_MODEL:
		return option_path("--model", value, &arguments->model, err);
	case OPTION_TRUST:
		return option_path("--trust", value, &value, err) &&
		       named_files_add(&arguments->files, "--trust", value, FILE_READ, err) &&
		       (ARRAY_PUSH(&arguments->trust_paths, value) || FAIL_NO_MEMORY(err));
	case OPTION_NONCE:
		return nonce_parse(value, &arguments->nonce, err);
	case OPTION_REPORT:
		return option_path("--report", value, &arguments->report, err);
	case OPTION_JOBS:
		return option_number("--jobs", value, 1, MOST_JOBS, &arguments->jobs, err);
	case 'h':
		arguments->help = true;
		return true;
	default:
		return false;
	}
}

static bool check_files(struct arguments *arguments, struct error *err)
{
	const char *evidence = strcmp(arguments->evidence, "-") == 0 ? NULL : arguments->evidence;
	char *own_key = key_own_path();
	bool distinct = named_files_add(&arguments->files, "the user's own key", own_key, FILE_READ, err);

	free(own_key);
	return distinct && named_files_add(&arguments->files, "the evidence", evidence, FILE_ROTATED, err) &&
	       named_files_add_model(&arguments->files, arguments->model, err) &&
	       named_files_add(&arguments->files, "--report", arguments->report, FILE_WRITTEN, err);
}

static bool parse(int argc, char **argv, struct arguments *arguments, struct error *err)
{
	static const struct option options[] = {
		{"model", required_argument, NULL, OPTION_MODEL},
		{"trust", required_argument, NULL, OPTION_TRUST},
		{"nonce", required_argument, NULL, OPTION_NONCE},
		{"report", required_argument, NULL, OPTION_REPORT},
		{"jobs", required_argument, NULL, OPTION_JOBS},
		{"help", no_argument, NULL, 'h'},
		{NULL, 0, NULL, 0},
	};

	for (int option; (option = options_next(argc, argv, ":h", options, err)) != OPTIONS_END;)
		if (!take_option(arguments, option, err))
			return false;
	if (arguments->help)
		return true;
	if (!arguments->model)
		return FAIL(err, "--model is needed; make one with 'warpguard learn'");
	if (optind == argc)
		return FAIL(err, "no evidence was given");
	if (optind + 1 < argc)
		return FAIL(err, "give one file of evidence; its parts are found by their names");
	return option_path("the evidence's name", argv[optind], &arguments->evidence, err) &&
	       check_files(arguments, err);
}

static bool prepare(const struct arguments *arguments, struct verification *v, struct error *err)
{
	if (!arguments->trust_paths.count && !trust_add(&v->trust, NULL, err))
		return false;
	for (size_t i = 0; i < arguments->trust_paths.count; i++)
		if (!trust_add(&v->trust, arguments->trust_paths.items[i], err))
			return false;
	v->model = model_open(arguments->model, false, err);
	if (!v->model)
		return false;
	if (arguments->report && !output_open(&v->output, arguments->report, err)) {
		error_add_context(err, "%s", arguments->report);
		return false;
	}
	v->report = (struct run_report){stderr, .mode = MODE_DETECT, .evidence = &v->evidence,
	                                .workload_exit = -1};
	v->crew = crew_new(arguments->jobs);
	v->reader = evidence_reader_new(arguments->evidence,
	                                (struct evidence_demands){&v->trust, &arguments->nonce}, v->crew);
	v->verifier =
		verifier_new(&(struct verifier_options){v->model, .crew = v->crew, .report = &v->report});
	return (v->reader && v->verifier) || FAIL_NO_MEMORY(err);
}

static int judge(const struct arguments *arguments, struct verification *v)
{
	enum evidence_status status = verifier_read(v->verifier, v->reader, &v->error);
	const struct evidence_origin *origin = evidence_origin(v->reader);

	if (origin) {
		public_key_fingerprint(&origin->signer, v->signer);
		nonce_hex(&origin->nonce, v->nonce);
		v->evidence = (struct run_evidence){
			v->signer, v->nonce, .fresh = arguments->nonce.size && status == EVIDENCE_CLOSED};
		verifier_finish(v->verifier);
	}
	if (status == EVIDENCE_UNREADABLE) {
		if (!verifier_model_failed(v->verifier))
			error_add_context(&v->error, "%s", evidence_path(v->reader));
		run_report_failure(&v->report, "%s", v->error.cause);
		return EXIT_USAGE;
	}
	if (status == EVIDENCE_REJECTED) {
		v->evidence.rejection = &v->error;
		v->evidence.file = evidence_path(v->reader);
	}
	run_report_end(&v->report);
	if (status == EVIDENCE_REJECTED || v->report.violation_count)
		return EXIT_FINDING;
	return run_report_is_incomplete(&v->report) ? EXIT_INCOMPLETE : EXIT_PASSED;
}

static bool write_report(struct verification *v, struct error *err)
{
	return !v->output.stream || ((run_json_write(v->output.stream, &v->report) || FAIL_NO_MEMORY(err)) &&
	                             output_commit(&v->output, err));
}

static int verify(const struct arguments *arguments)
{
	struct verification v = {0};
	int status = EXIT_USAGE;
	struct error err;

	if (prepare(arguments, &v, &err)) {
		status = judge(arguments, &v);
		if (!write_report(&v, &err)) {
			complain(arguments->report, err.cause);
			status = EXIT_USAGE;
		}
	} else {
		complain(NULL, err.cause);
	}
	verifier_free(v.verifier);
	evidence_reader_free(v.reader);
	run_report_free(&v.report);
	crew_free(v.crew);
	output_discard(&v.output);
	trust_free(&v.trust);
	if (v.model)
		model_free(v.model);
	return status;
}

int command_verify(int argc, char **argv)
{
	struct arguments arguments = {0};
	int status = EXIT_USAGE;
	struct error err;

	if (!parse(argc, argv, &arguments, &err)) {
		complain("verify", err.cause);
		(void)fputs("See 'warpguard verify --help'.\n", stderr);
	} else if (arguments.help) {
		(void)fputs(usage, stdout);
		status = EXIT_PASSED;
	} else {
		status = verify(&arguments);
	}
	named_files_free(&arguments.files);
	free((void *)arguments.trust_paths.items);
	return status;
}
