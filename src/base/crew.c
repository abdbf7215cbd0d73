#include "base/crew.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

struct crew {
	pthread_mutex_t lock;
	pthread_cond_t posted;
	pthread_cond_t finished;
	pthread_t helpers[CREW_MOST_THREADS];
	unsigned wanted;
	unsigned started;
	unsigned openings; /* helpers that may still join the loop at hand */
	unsigned working;
	bool stopping;

	size_t turns;
	atomic_size_t next;
	void (*work)(void *context, size_t turn);
	void *context;
};

struct crew *crew_new(unsigned threads)
{
	struct crew *crew = calloc(1, sizeof(*crew));
	cpu_set_t cores;

	if (!crew)
		return NULL;
	if (!threads)
		threads = sched_getaffinity(0, sizeof(cores), &cores) == 0 ? (unsigned)CPU_COUNT(&cores) : 1;
	crew->wanted = (threads < CREW_MOST_THREADS ? threads : CREW_MOST_THREADS) - 1;
	(void)pthread_mutex_init(&crew->lock, NULL);
	(void)pthread_cond_init(&crew->posted, NULL);
	(void)pthread_cond_init(&crew->finished, NULL);
	return crew;
}

void crew_free(struct crew *crew)
{
	if (!crew)
		return;
	(void)pthread_mutex_lock(&crew->lock);
	crew->stopping = true;
	(void)pthread_cond_broadcast(&crew->posted);
	(void)pthread_mutex_unlock(&crew->lock);
	for (unsigned i = 0; i < crew->started; i++)
		(void)pthread_join(crew->helpers[i], NULL);
	free(crew);
}

unsigned crew_size(const struct crew *crew)
{
	return crew ? crew->wanted + 1 : 1;
}

unsigned crew_member(const struct crew *crew)
{
	unsigned member = crew ? crew->started : 0;

	while (member && !pthread_equal(crew->helpers[member - 1], pthread_self()))
		member--;
	return member;
}

static void take_turns(struct crew *crew)
{
	for (size_t turn; (turn = atomic_fetch_add(&crew->next, 1)) < crew->turns;)
		crew->work(crew->context, turn);
}

static void *help(void *argument)
{
	struct crew *crew = argument;

	(void)pthread_mutex_lock(&crew->lock);
	while (!crew->stopping) {
		if (!crew->openings) {
			(void)pthread_cond_wait(&crew->posted, &crew->lock);
			continue;
		}
		crew->openings--;
		crew->working++;
		(void)pthread_mutex_unlock(&crew->lock);
		take_turns(crew);
		(void)pthread_mutex_lock(&crew->lock);
		if (--crew->working == 0)
			(void)pthread_cond_signal(&crew->finished);
	}
	(void)pthread_mutex_unlock(&crew->lock);
	return NULL;
}

/* If a thread cannot be started, those that there are do its share. */
static void start_helpers(struct crew *crew, size_t count)
{
	sigset_t all;
	sigset_t before;

	if (crew->started >= count || crew->started >= crew->wanted)
		return;
	(void)sigfillset(&all);
	(void)pthread_sigmask(SIG_SETMASK, &all, &before);
	while (crew->started < count && crew->started < crew->wanted) {
		if (pthread_create(&crew->helpers[crew->started], NULL, help, crew) == 0)
			crew->started++;
		else
			crew->wanted = crew->started;
	}
	(void)pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void crew_run(struct crew *crew, size_t turns, void (*work)(void *context, size_t turn), void *context)
{
	if (!crew || turns < 2) {
		for (size_t turn = 0; turn < turns; turn++)
			work(context, turn);
		return;
	}
	start_helpers(crew, turns - 1);
	(void)pthread_mutex_lock(&crew->lock);
	crew->turns = turns;
	crew->next = 0;
	crew->work = work;
	crew->context = context;
	crew->openings = turns - 1 < crew->started ? (unsigned)turns - 1 : crew->started;
	(void)pthread_cond_broadcast(&crew->posted);
	(void)pthread_mutex_unlock(&crew->lock);
	take_turns(crew);
	(void)pthread_mutex_lock(&crew->lock);
	crew->openings = 0;
	while (crew->working)
		(void)pthread_cond_wait(&crew->finished, &crew->lock);
	(void)pthread_mutex_unlock(&crew->lock);
}
