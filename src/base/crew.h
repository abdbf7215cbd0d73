/* Threads that share out a loop's turns. One thread at a time may use a crew. */
#ifndef WARPGUARD_BASE_CREW_H
#define WARPGUARD_BASE_CREW_H

#include <stddef.h>

enum { CREW_MOST_THREADS = 32 };

struct crew;

/* The caller counts as one of `threads`; 0 is one for each core. The others start when first needed, and
 * take no signals. NULL when memory ran out. */
struct crew *crew_new(unsigned threads);
void crew_free(struct crew *crew);

/* The number of threads, with the caller among them; 1 for a NULL crew. */
unsigned crew_size(const struct crew *crew);

/* Within a turn, the number of the thread that does it. That is below crew_size(). */
unsigned crew_member(const struct crew *crew);

/* Returns when all turns are done. With a NULL crew, the caller does them. */
void crew_run(struct crew *crew, size_t turns, void (*work)(void *context, size_t turn), void *context);

#endif
