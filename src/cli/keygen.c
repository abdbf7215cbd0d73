#include <stdio.h>

#include "base/escape.h"
#include "cli/command.h"
#include "cli/options.h"
#include "evidence/key.h"

static const char usage[] =
	"usage: warpguard keygen -o NAME\n"
	"\n"
	"Makes an Ed25519 key. NAME.key signs evidence (attest --key), and must stay secret.\n"
	"NAME.pub is for those who verify it (verify --trust). Neither file is ever overwritten.\n"
	"\n"
	"Exit status: 0, or 2 if no key was made.\n";

static bool parse(int argc, char **argv, const char **name, bool *help, struct error *err)
{
	static const struct option options[] = {
		{"output", required_argument, NULL, 'o'},
		{"help", no_argument, NULL, 'h'},
		{NULL, 0, NULL, 0},
	};

	for (int option; (option = options_next(argc, argv, ":ho:", options, err)) != OPTIONS_END;) {
		if (option == 'h')
			*help = true;
		else if (option != 'o' || !option_path("-o", optarg, name, err))
			return false;
	}
	if (*help)
		return true;
	if (optind < argc || !*name)
		return FAIL(err, "name the key with -o NAME, and give nothing else");
	return (*name)[strlen(*name) - 1] != '/' || FAIL(err, "-o names a folder; add a name for the key");
}

static void announce(const char *name, const struct key *key)
{
	char fingerprint[FINGERPRINT_SIZE];

	public_key_fingerprint(key_public(key), fingerprint);
	(void)fputs("secret key   ", stdout);
	escape_print(stdout, name);
	(void)fputs(".key\npublic key   ", stdout);
	escape_print(stdout, name);
	(void)printf(".pub\nfingerprint  %s\n", fingerprint);
}

int command_keygen(int argc, char **argv)
{
	const char *name = NULL;
	bool help = false;
	struct error err;
	struct key *key;

	if (!parse(argc, argv, &name, &help, &err)) {
		complain_of_usage("keygen", err.cause);
		return EXIT_USAGE;
	}
	if (help) {
		(void)fputs(usage, stdout);
		return EXIT_PASSED;
	}
	key = key_create(name, &err);
	if (!key) {
		complain(NULL, err.cause);
		return EXIT_USAGE;
	}
	announce(name, key);
	key_free(key);
	return EXIT_PASSED;
}
