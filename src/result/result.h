/* The result of one run. The agent and the verifier add to it through these functions, and anyone may read it
 * through run_result_facts(). It prints nothing: an observer hears of each fact as it comes.
 *
 * A result has no lock, so the caller serialises all calls and all reading. When memory runs out, an item is
 * left out of its list, and still counts for the verdict. */
#ifndef WARPGUARD_RESULT_RESULT_H
#define WARPGUARD_RESULT_RESULT_H

#include "base/codec.h"
#include "gpu/rewrite/changed_code.h"
#include "result/observer.h"

struct run_result;

/* `command` is in the form that may be recorded, or NULL, and must outlive the result. This gives NULL when
 * memory ran out. */
struct run_result *run_result_new(const struct run_settings *settings, char *const *command,
                                  struct run_observer observer);
/* `result` may be NULL. */
void run_result_free(struct run_result *result);

/* The view stays valid, and up to date, for as long as the result. */
const struct run_facts *run_result_facts(const struct run_result *result);
/* Whether something was not judged, whether or not there is a violation too. */
bool run_result_is_incomplete(const struct run_result *result);

/* Names the model that judges the run, or learns from it. `model` may be NULL. */
void run_result_model(struct run_result *result, const struct model *model, bool learns);
/* The run is judged from this evidence. The caller keeps it, and fills it in as it reads. */
void run_result_evidence(struct run_result *result, const struct run_evidence *evidence);
/* A verifier has read how the run began. The words are copied, unless the result has a command already. */
void run_result_verified(struct run_result *result, struct treatment treatment, const char *const *words,
                         size_t count);

/* Both names are copied, unless the result has them already. Either may be NULL. */
void run_result_names(struct run_result *result, const char *name, const char *host_name);

/* The epoch, which began at `from`, has been judged up to `until`. Without a time nothing is noted. */
void run_result_epoch(struct run_result *result, uint64_t number, int64_t from, int64_t until);
void run_result_skipped(struct run_result *result, uint64_t epochs);
void run_result_doubt(struct run_result *result, bool in_doubt);
/* Writes the result so far, or reads that into a new result and tells its observer nothing. */
void run_result_code(struct run_result *result, struct codec *codec);

void run_result_start(struct run_result *result, int pid);
void run_result_process(struct run_result *result, int pid, const char *name);
void run_result_exit(struct run_result *result, int status);
void run_result_end(struct run_result *result);

/* Adds to a count, which stops at its greatest value. Each function below counts what it adds, unless it says
 * otherwise. */
void run_result_count(struct run_result *result, enum run_count count, uint64_t more);
/* The caller counts RUN_IMAGES_LOADED, since one load may hold several images. */
void run_result_image(struct run_result *result, const struct run_image *image);
/* An image was loaded as it is. That matters only if a kernel of it is launched. */
void run_result_fallback(struct run_result *result, int pid, const char *reason);
/* The kernel ran, or was refused, in process `pid`. Its launches add up over calls. */
void run_result_kernel(struct run_result *result, int pid, const struct run_kernel *kernel);
/* `site` is NULL for the device. Over calls, launches add up and shapes widen. */
void run_result_launch_site(struct run_result *result, const struct launch_site_facts *site,
                            const char *symbol, const struct shape_box *shapes, uint64_t launches);
void run_result_checkpoint(struct run_result *result, int pid, const struct checkpoint_ruling *ruling);
/* A process died of this signal. `pid` is 0 if it is not known. */
void run_result_crash(struct run_result *result, int pid, int signal);
/* More loaded code was read back. `missed` is empty, or says why some was not. */
void run_result_code_read(struct run_result *result, const struct code_tally *tally, const char *missed);
/* Something may have run where it could not be judged. */
void run_result_gap(struct run_result *result, int pid, const char *format, ...) PRINTF_LIKE(3);
void run_result_warning(struct run_result *result, const char *format, ...) PRINTF_LIKE(2);
/* Warnings stop after the first hundred, and these do not. The caller bounds how often they come. */
void run_result_notice(struct run_result *result, const char *format, ...) PRINTF_LIKE(2);
/* WarpGuard gives up. Only the first reason is kept. */
void run_result_failure(struct run_result *result, const char *format, ...) PRINTF_LIKE(2);

/* Whether another violation would be listed, and so is worth explaining. */
bool run_result_has_room(const struct run_result *result);
/* Whether an explained diversion should come with an excerpt of its graph: the first few that differ do. */
bool run_result_wants_graph(const struct run_result *result, const struct run_violation *violation);
/* Takes over a violation of class B. The caller counts RUN_VIOLATIONS, since some have no record. */
void run_result_diversion(struct run_result *result, struct run_violation *violation);
/* Takes over a violation of class A. A repeat is counted, and not listed again. */
void run_result_host_violation(struct run_result *result, struct run_violation *violation);
/* Puts a failed check of the host in words, and adds it as such a violation. */
void run_result_deviation(struct run_result *result, int pid, const struct host_deviation *deviation,
                          bool stopped);
/* The model does not allow the launch. A repeat of its site, kernel and shape is counted, and not listed
 * again. This gives a number with which run_result_repeat() counts a repeat sooner. */
size_t run_result_ruling(struct run_result *result, int pid, const struct ruling *ruling,
                         const struct run_launch *launch);
void run_result_repeat(struct run_result *result, size_t listing);
/* Loaded code has changed, which is of class C. A repeat is counted, and not listed again. */
void run_result_code_changed(struct run_result *result, int pid, const struct kernel_facts *function,
                             const struct changed_code *where);
/* Counts violations of which only the classes are known. */
void run_result_unlisted(struct run_result *result, uint64_t count, unsigned classes);

void run_result_traces_host(struct run_result *result);
void run_result_host_module(struct run_result *result, const struct module_facts *module,
                            const struct sha256 *digest);
/* A program that the model lets run untraced did so. */
void run_result_untraced(struct run_result *result, const char *name, unsigned doubts);
void run_result_library(struct run_result *result, enum library_outcome outcome,
                        const struct module_facts *library, const struct sha256 *digest);

/* A verifier on another machine judges the run, which is incomplete until run_result_remote_end(). False if
 * memory ran out. */
bool run_result_remote_begin(struct run_result *result, bool traces_host);
/* These two take what that verifier sends during the run, as whole lines, each with its newline. */
void run_result_remote_text(struct run_result *result, struct slice lines);
bool run_result_remote_events(struct run_result *result, struct slice lines, struct error *err);
/* Tells at once of a violation that the prover's own verifier has found. It counts only as said below. */
void run_result_remote_foretell(struct run_result *result, const struct run_violation *violation);
/* If it gave no result, this takes over the violations that the prover's own verifier put in `own`. */
void run_result_remote_missing(struct run_result *result, struct run_result *own);
/* Takes its report in JSON, its summary and its token, which is empty if there is none. */
bool run_result_remote_end(struct run_result *result, struct slice json, struct slice summary,
                           struct slice token, struct error *err);

#endif
