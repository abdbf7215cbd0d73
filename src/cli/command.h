/* The commands of `warpguard`. Each gets its own arguments, with its name in argv[0]. */
#ifndef WARPGUARD_CLI_COMMAND_H
#define WARPGUARD_CLI_COMMAND_H

enum exit_code {
	EXIT_PASSED = 0,
	EXIT_FINDING = 1,
	EXIT_USAGE = 2,
	EXIT_INCOMPLETE = 3,
	EXIT_VIOLATION = 86,
	EXIT_TOOL_FAILED = 125,
	EXIT_CANNOT_EXECUTE = 126,
	EXIT_NOT_FOUND = 127,
};

int command_scan(int argc, char **argv);
int command_run(int argc, char **argv);
int command_harden(int argc, char **argv);
int command_learn(int argc, char **argv);
int command_attest(int argc, char **argv);
int command_policy(int argc, char **argv);
int command_verify(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_results(int argc, char **argv);
int command_keygen(int argc, char **argv);
int command_cache(int argc, char **argv);
int command_doctor(int argc, char **argv);

#endif
