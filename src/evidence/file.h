/* Saves evidence as it is made. Errors name the file. */
#ifndef WARPGUARD_EVIDENCE_FILE_H
#define WARPGUARD_EVIDENCE_FILE_H

#include "evidence/shelf.h"
#include "evidence/writer.h"

struct evidence_file;

/* Fails now if `path` cannot be written. What is there is moved aside when the first checkpoint comes (see
 * keep.h); from then on the file, which is private, grows in place, so that a crash leaves all that was
 * signed. Once a file holds `limit` bytes, the next epoch begins PATH.1, then PATH.2 and so on. A `limit` of
 * 0 is none. */
struct evidence_file *evidence_file_open(const char *path, uint64_t limit, struct error *err);
struct evidence_sink evidence_file_sink(struct evidence_file *file);
/* Before the first write: earlier runs are pruned, so that all together take about `keep` bytes; with 0, the
 * default. With `prunes_parts` this run counts too, and its old parts are pruned after those. That sets a
 * limit if there is none. A pipe or a device gets no bound. */
void evidence_file_bound(struct evidence_file *file, uint64_t keep, bool prunes_parts);
/* Gives, once each, what the user must be told about the bound or a lost file; or NULL. */
const char *evidence_file_notice(struct evidence_file *file);
/* Whether the epoch should end, so that the next part can begin. */
bool evidence_file_is_full(struct evidence_file *file);
/* This follows evidence_end_epoch(). If the next epoch begins a part, it gives true, and what that epoch must
 * say is pruned. The deleting waits for that epoch's first signature. */
bool evidence_file_end_epoch(struct evidence_file *file, enum epoch_worth worth, struct pruning *pruning);
/* After evidence_close(): waits until all is on the disk. Without it, a run that had no checkpoint leaves the
 * old file alone. */
bool evidence_file_commit(struct evidence_file *file, struct error *err);
void evidence_file_free(struct evidence_file *file);

#endif
