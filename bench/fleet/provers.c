/* usage: provers COUNT INTERVAL POLICY REPLICA REPLICA
 *
 * Simulates provers, each on a thread with a TLS link, a session and signatures of its own. They start evenly
 * over one interval, send an epoch at each of the next two, and end once standard input has. Every tenth
 * sends faulty.wge, and the others clean.wge. One whose link is lost goes on with the other replica. The
 * files, with prover.key, prover.pub and verifier.pub, are in the working directory.
 *
 * Each prints its session, its recording, its longest time with no link in milliseconds, and its token. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "link/address.h"
#include "link/link.h"
#include "recording.h"
#include "wire/trace.h"

enum { PACED_EPOCHS = 3, MOST_EPOCHS = 32, FAULTY_ONE_IN = 10, PAUSE_MS = 200, PATIENCE_MS = 20000 };

static struct {
	unsigned interval; /* in seconds */
	struct sha256 policy;
	struct address replicas[2];
	struct recording clean;
	struct recording faulty;
	struct trust trust;
	struct key *key;
	struct tls *tls;
} fleet;

struct prover {
	pthread_t thread;
	const struct recording *recording;
	int64_t starts_at;
	size_t replica;
	struct link_hello hello;
	struct link *link;
	struct evidence_writer *writer;
	struct buffer spool[MOST_EPOCHS];
	size_t written; /* the number of epochs in the spool */
	struct buffer token;
	int64_t lost_at; /* 0 while it has a link */
	int64_t longest_loss;
	bool has_result;
};

static bool trusts(void *trust, const struct public_key *verifier)
{
	return trust_holds(trust, verifier);
}

static bool spool(void *context, struct slice bytes, bool boundary, struct error *err)
{
	struct prover *prover = context;

	(void)boundary;
	buffer_append(&prover->spool[prover->written], bytes.data, bytes.size);
	return !prover->spool[prover->written].failed || FAIL_NO_MEMORY(err);
}

/* Reads up to a message of this kind, and keeps the last token. */
static bool hear(struct prover *prover, enum link_kind kind, struct link_message *message, struct error *err)
{
	do {
		if (!link_receive(prover->link, message, err))
			return false;
		if (message->kind == LINK_REFUSAL)
			return FAIL(err, "%.*s", (int)message->body.size, (const char *)message->body.data);
		if (message->kind == LINK_TOKEN) {
			prover->token.size = 0;
			buffer_append(&prover->token, message->body.data, message->body.size);
		}
	} while (message->kind != kind);
	return true;
}

/* Nothing that the verifier says between two epochs matters, but a link that breaks is noticed at once. */
static bool idle_until(struct prover *prover, int64_t end, struct error *err)
{
	for (int64_t now; (now = milliseconds_now()) < end;)
		if (poll(&(struct pollfd){link_awaited(prover->link).fd, POLLRDHUP, 0}, 1, (int)(end - now)) >
		    0)
			return FAIL(err, "the verifier hung up");
	return true;
}

static bool dial(struct prover *prover, struct link_welcome *welcome, struct error *err)
{
	int64_t deadline = milliseconds_now() + LINK_DEFAULT_TIMEOUT;
	int fd = address_dial(&fleet.replicas[prover->replica], 0, deadline, err);
	struct slice hello = {(const uint8_t *)&prover->hello, sizeof(prover->hello)};
	struct link_message message;
	struct nonce nonce;

	prover->link =
		fd < 0 ? NULL
		       : link_new(fleet.tls, fd, (struct link_options){.timeout = LINK_DEFAULT_TIMEOUT}, err);
	if (!prover->link || !link_shake(prover->link, deadline, err) ||
	    !link_send(prover->link, LINK_HELLO, hello, err) || !hear(prover, LINK_WELCOME, &message, err))
		return false;
	if (!slice_read(message.body, 0, welcome, sizeof(*welcome)))
		return FAIL(err, "the welcome is too short");
	memcpy(prover->hello.session, welcome->session, LINK_ID_SIZE);
	if (!prover->writer && link_nonce(prover->link, welcome->challenge, &nonce, err))
		prover->writer = evidence_writer_new(fleet.key, nonce_slice(&nonce), NULL,
		                                     (struct evidence_sink){spool, prover}, err);
	link_pace(prover->link, welcome->timeout);
	return prover->writer && link_start_heart(prover->link, err);
}

/* The recording's last epochs hold its work. Those before them, and the end, are sent at once. */
static bool write_next_epoch(struct prover *prover, struct error *err)
{
	size_t left = prover->recording->epochs.count - prover->written;
	int64_t intervals = left > PACED_EPOCHS ? 0 : left == PACED_EPOCHS ? 1 : 2;
	struct nonce challenge = {.size = LINK_CHALLENGE_SIZE};
	struct link_message message;

	if (!idle_until(prover, prover->starts_at + intervals * fleet.interval * 1000, err))
		return false;
	while (left == 1 && read(STDIN_FILENO, &(char){0}, 1) > 0)
		continue;
	if (left > 1) {
		if (!link_send(prover->link, LINK_ASK, (struct slice){0}, err) ||
		    !hear(prover, LINK_CHALLENGE, &message, err))
			return false;
		(void)slice_read(message.body, 0, challenge.bytes, challenge.size);
	}
	if (!recording_write(prover->recording, prover->written, &challenge, prover->writer, err))
		return false;
	prover->written++;
	return true;
}

static bool use_link(struct prover *prover, struct error *err)
{
	size_t count = prover->recording->epochs.count;
	struct link_message message;
	struct link_welcome welcome;

	if (!dial(prover, &welcome, err))
		return false;
	if (prover->lost_at && milliseconds_now() - prover->lost_at >= prover->longest_loss)
		prover->longest_loss = milliseconds_now() - prover->lost_at + 1;
	prover->lost_at = 0;
	for (uint64_t next = welcome.next_epoch; next < count; next++)
		if ((next == prover->written && !write_next_epoch(prover, err)) ||
		    !link_send(prover->link, LINK_EVIDENCE, buffer_slice(&prover->spool[next]), err))
			return false;
	return (welcome.next_epoch == LINK_HAS_ENDED ||
	        link_send(prover->link, LINK_END, (struct slice){0}, err)) &&
	       hear(prover, LINK_RESULT, &message, err);
}

static void *prove(void *argument)
{
	struct prover *prover = argument;
	int64_t wait = prover->starts_at - milliseconds_now();
	int64_t end = prover->starts_at + fleet.interval * INT64_C(2000) + PATIENCE_MS;
	struct error err;

	(void)poll(NULL, 0, wait > 0 ? (int)wait : 0);
	for (;;) {
		prover->has_result = use_link(prover, &err);
		link_free(prover->link);
		if (prover->has_result || milliseconds_now() > end)
			break;
		if (prover->lost_at)
			(void)poll(NULL, 0, PAUSE_MS);
		else
			prover->lost_at = milliseconds_now();
		prover->replica = !prover->replica;
	}
	if (!prover->has_result)
		(void)fprintf(stderr, "provers: %s got no result: %s\n", prover->hello.name, err.cause);
	evidence_writer_free(prover->writer);
	return NULL;
}

static bool read_recording(struct recording *recording, const char *path, struct error *err)
{
	return recording_read(recording, path, &fleet.trust, err) &&
	       ((recording->epochs.count >= PACED_EPOCHS && recording->epochs.count <= MOST_EPOCHS) ||
	        FAIL(err, "%s has %zu epochs", path, recording->epochs.count));
}

static bool prepare(char **argv, struct error *err)
{
	fleet.interval = (unsigned)strtoul(argv[2], NULL, 10);
	fleet.key = key_open("prover.key", err);
	fleet.tls = fleet.key ? tls_new(&(struct tls_options){fleet.key, false, trusts, &fleet.trust}, err)
	                      : NULL;
	return fleet.tls && (sha256_from_hex(argv[3], &fleet.policy) || FAIL(err, "POLICY is no digest")) &&
	       address_parse("REPLICA", argv[4], false, &fleet.replicas[0], err) &&
	       address_parse("REPLICA", argv[5], false, &fleet.replicas[1], err) &&
	       trust_add(&fleet.trust, "prover.pub", err) && trust_add(&fleet.trust, "verifier.pub", err) &&
	       read_recording(&fleet.clean, "clean.wge", err) &&
	       read_recording(&fleet.faulty, "faulty.wge", err);
}

static bool start(struct prover *prover, size_t number, int64_t starts_at, struct error *err)
{
	*prover = (struct prover){.recording = number / 2 % FAULTY_ONE_IN ? &fleet.clean : &fleet.faulty,
	                          .starts_at = starts_at,
	                          .replica = number % 2,
	                          .hello = {LINK_VERSION, fleet.policy, LEVEL_CHECK, LINK_DEFAULT_TIMEOUT,
	                                    fleet.interval, .will_resume = true}};
	(void)snprintf(prover->hello.name, sizeof(prover->hello.name), "prover-%zu", number);
	return pthread_create(&prover->thread, NULL, prove, prover) == 0 ||
	       FAIL(err, "cannot start a thread");
}

int main(int argc, char **argv)
{
	static struct prover *provers; /* it stays reachable until the exit */
	size_t count = argc == 6 ? strtoul(argv[1], NULL, 10) : 0;
	struct error err = {.cause = "usage: provers COUNT INTERVAL POLICY REPLICA REPLICA"};
	bool started = count && prepare(argv, &err) &&
	               ((provers = calloc(count, sizeof(*provers))) || FAIL_NO_MEMORY(&err));
	int64_t now = milliseconds_now();

	for (size_t i = 0; started && i < count; i++)
		started = start(&provers[i], i, now + (int64_t)(i * fleet.interval * 1000 / count), &err);
	if (!started) {
		(void)fprintf(stderr, "provers: %s\n", err.cause);
		return 2;
	}
	for (struct prover *prover = provers; prover < provers + count; prover++) {
		(void)pthread_join(prover->thread, NULL);
		if (prover->has_result)
			(void)printf("%.*s %s %lld %.*s\n", LINK_ID_SIZE, prover->hello.session,
			             prover->recording == &fleet.clean ? "clean" : "faulty",
			             (long long)prover->longest_loss, (int)prover->token.size,
			             (const char *)prover->token.data);
	}
	return 0;
}
