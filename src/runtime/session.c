#include "runtime/session.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "runtime/table.h"

enum { STATUS_FAILED = 125, WATCH_INTERVAL_NS = 100 * 1000 * 1000, NOTE_SIZE = 400 };

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_once_t environment_read = PTHREAD_ONCE_INIT;
static struct sockaddr_un agent = {.sun_family = AF_UNIX};

static _Atomic(struct session_memory *) memory;
static struct lifeline *lifeline;
static uint64_t session;
static bool strict;
static struct recording_memory *recording;
static struct rule_table *rules;
static uint32_t ring_size;

void runtime_lock(void)
{
	(void)pthread_mutex_lock(&lock);
}

void runtime_unlock(void)
{
	(void)pthread_mutex_unlock(&lock);
}

/* The child is a new client. Another thread may have held the lock, so nothing of the parent's is freed. */
static void forget_parent(void)
{
	lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	table_forget_all();
	if (memory)
		(void)munmap(memory, sizeof(struct session_memory));
	if (recording)
		(void)munmap(recording, recording_memory_size(ring_size));
	if (rules)
		(void)munmap(rules, sizeof(*rules));
	memory = NULL;
	recording = NULL;
	rules = NULL;
	session = 0;
}

static void read_environment(void)
{
	const char *path = getenv(WIRE_SOCKET_VARIABLE);

	if (path && strlen(path) < sizeof(agent.sun_path))
		memcpy(agent.sun_path, path, strlen(path));
	(void)pthread_atfork(NULL, NULL, forget_parent);
}

const char *session_socket_path(void)
{
	(void)pthread_once(&environment_read, read_environment);
	return agent.sun_path;
}

__attribute__((constructor)) static void start(void)
{
	(void)session_socket_path();
}

/* Our own _exit() would wait for the GPU. */
static _Noreturn void end_now(void)
{
	for (;;)
		(void)syscall(SYS_exit_group, STATUS_FAILED);
}

static _Noreturn void end_alone(const char *what, const char *cause)
{
	(void)dprintf(STDERR_FILENO, "warpguard: process %d ends, for it cannot be protected: %s%s\n",
	              (int)getpid(), what, cause);
	end_now();
}

static bool exchange(struct request *request, const struct attachments *sent, struct reply *reply,
                     struct attachments *received)
{
	int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	bool done;
	int cause;

	if (connection < 0)
		return false;
	request->version = WIRE_VERSION;
	request->session = session;
	request->pid = (uint32_t)getpid();
	do
		done = connect(connection, (const struct sockaddr *)&agent, sizeof(agent)) == 0;
	while (!done && errno == EINTR);
	done = done && message_send(connection, request, sizeof(*request), sent) &&
	       message_receive(connection, reply, sizeof(*reply), received);
	cause = errno;
	(void)close(connection);
	errno = cause;
	return done;
}

static struct reply call(struct request *request, const struct attachments *sent,
                         struct attachments *received)
{
	struct attachments none = {.text = NULL};
	struct attachments ignored = none;
	struct reply reply = {0};
	int cancellation;

	if (!session_socket_path()[0])
		end_alone("it was not started by 'warpguard run'", "");
	(void)pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
	if (!exchange(request, sent ? sent : &none, &reply, received ? received : &ignored))
		end_alone("the agent does not answer: ", errno ? strerror(errno) : "it hung up");
	if (!reply.accepted)
		end_now();
	attachments_free(&ignored);
	(void)pthread_setcancelstate(cancellation, NULL);
	return reply;
}

void session_hint(enum request_kind kind, const char *text)
{
	struct attachments received = {.text = NULL};
	struct reply reply;

	if (session_socket_path()[0])
		(void)exchange(&(struct request){.kind = kind}, &(struct attachments){.text = (char *)text},
		               &reply, &received);
	attachments_free(&received);
}

void session_fail(const char *format, ...)
{
	char text[NOTE_SIZE];
	struct request request = {.kind = REQUEST_FAILURE};
	struct attachments received;
	struct reply reply;
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (!session_socket_path()[0] ||
	    !exchange(&request, &(struct attachments){.text = text}, &reply, &received))
		end_alone(text, "");
	end_now();
}

void *session_must_have(void *allocated)
{
	if (!allocated)
		session_fail("out of memory");
	return allocated;
}

/* Needs no descriptor, and works while every other thread waits for a kernel. */
static void *watch_agent(void *unused)
{
	const struct timespec interval = {0, WATCH_INTERVAL_NS};

	(void)unused;
	(void)pthread_setname_np(pthread_self(), "warpguard-watch");
	while (pthread_mutex_trylock(&lifeline->held) == EBUSY)
		(void)nanosleep(&interval, NULL);
	(void)pthread_mutex_unlock(&lifeline->held);
	end_now();
}

void session_start_thread(void *(*body)(void *))
{
	sigset_t all;
	sigset_t before;
	pthread_t thread;
	int cause;

	(void)sigfillset(&all);
	(void)pthread_sigmask(SIG_SETMASK, &all, &before);
	cause = pthread_create(&thread, NULL, body, NULL);
	(void)pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (cause)
		session_fail("cannot start a thread: %s", strerror(cause));
	(void)pthread_detach(thread);
}

static void *map_shared(const struct attachments *received, size_t index, size_t size, bool writable)
{
	int fd = index < received->fd_count ? received->fds[index] : -1;
	void *mapped = mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);

	if (mapped == MAP_FAILED)
		session_fail("cannot map the agent's memory: %s", strerror(errno));
	return mapped;
}

static void open_session(void)
{
	struct attachments received;
	struct reply reply = call(&(struct request){.kind = REQUEST_HELLO}, NULL, &received);

	session = reply.session;
	strict = reply.flags & REPLY_STRICT;
	if (!lifeline)
		lifeline = map_shared(&received, HELLO_LIFELINE_FD, sizeof(*lifeline), true);
	session_start_thread(watch_agent);
	ring_size = reply.ring_size;
	if (reply.flags & REPLY_RECORDED)
		recording = map_shared(&received, HELLO_MODEL_FD, recording_memory_size(ring_size), true);
	if (reply.flags & REPLY_JUDGED)
		rules = map_shared(&received, HELLO_MODEL_FD, sizeof(*rules), false);
	memory = map_shared(&received, HELLO_MEMORY_FD, sizeof(struct session_memory), true);
	attachments_free(&received);
}

struct session_memory *session_memory(void)
{
	if (!memory) {
		runtime_lock();
		if (!memory)
			open_session();
		runtime_unlock();
	}
	return memory;
}

bool session_is_strict(void)
{
	(void)session_memory();
	return strict;
}

struct recording_memory *session_recording(void)
{
	(void)session_memory();
	return recording;
}

const struct rule_table *session_rules(void)
{
	(void)session_memory();
	return rules;
}

bool session_has_model(void)
{
	(void)session_memory();
	return recording || rules;
}

uint32_t session_ring_size(void)
{
	(void)session_memory();
	return ring_size;
}

struct reply session_call(struct request request, const struct attachments *sent,
                          struct attachments *received)
{
	(void)session_memory();
	return call(&request, sent, received);
}

void session_tell(enum request_kind kind, const char *format, ...)
{
	char text[NOTE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	(void)session_call((struct request){.kind = kind}, &(struct attachments){.text = text}, NULL);
}
