#include "serve/service.h"

#include <stdlib.h>

#include "base/condition.h"
#include "evidence/reader.h"
#include "serve/models.h"
#include "serve/provers.h"
#include "serve/state.h"
#include "serve/store.h"
#include "serve/token.h"

enum { MOST_SESSION_THREADS = 16, FAREWELL_MS = 2000 };

static const char closing_cause[] = "the verifier is shutting down";
static const char withdrawn_cause[] = "the prover's key was withdrawn";

static bool trusts(void *context, const struct public_key *prover)
{
	return provers_hold(((struct service *)context)->provers, prover);
}

bool service_still_trusts(const struct session *session, struct error *err)
{
	return trusts(session->service, &session->facts.prover) || FAIL(err, "%s", withdrawn_cause);
}

static void count_models(const struct service *service)
{
	metrics_set(service->options.metrics, METRIC_MODELS, (int64_t)model_set_count(service->models));
}

static unsigned count_cores(void)
{
	struct crew *all = crew_new(0);
	unsigned cores = crew_size(all);

	crew_free(all);
	return cores;
}

static bool open_parts(struct service *service, struct error *err)
{
	const struct service_options *options = &service->options;

	service->provers = provers_open(options->trust_paths, options->trust_count, err);
	if (!service->provers)
		return false;
	service->models = model_set_open(options->model_folders, options->model_count, err);
	if (!service->models)
		return false;
	count_models(service);
	service->tls = tls_new(&(struct tls_options){options->key, true, trusts, service}, err);
	service->store = service->tls ? result_store_open(options->store_path,
	                                                  options->token_lifetime ? options->token_lifetime
	                                                                          : TOKEN_FINAL_LIFETIME,
	                                                  err)
	                              : NULL;
	return service->store != NULL;
}

struct service *service_open(const struct service_options *options, struct error *err)
{
	struct service *service = malloc(sizeof(*service));

	if (!service) {
		(void)FAIL_NO_MEMORY(err);
		return NULL;
	}
	*service = (struct service){*options, .cores = count_cores(), .lock = PTHREAD_MUTEX_INITIALIZER,
	                            .free_shares = options->budget / (EVIDENCE_MOST_BYTES >> 20)};
	condition_init(&service->changed);
	if (open_parts(service, err))
		return service;
	service_close(service);
	return NULL;
}

bool service_listen(struct service *service, int listener, struct error *err)
{
	service->listener = listener_start(service, listener, err);
	metrics_set(service->options.metrics, METRIC_READY, service->listener != NULL);
	return service->listener != NULL;
}

void service_stop_listening(struct service *service)
{
	metrics_set(service->options.metrics, METRIC_READY, 0);
	if (service->listener)
		listener_stop(service->listener);
	service->listener = NULL;
	(void)pthread_mutex_lock(&service->lock);
	for (const struct session *session = service->sessions; session; session = session->next)
		if (session->may_resume)
			link_interrupt(session->link, closing_cause);
	(void)pthread_mutex_unlock(&service->lock);
}

bool service_is_idle(struct service *service)
{
	return !service->session_count;
}

static void end_withdrawn_sessions(struct service *service)
{
	(void)pthread_mutex_lock(&service->lock);
	for (struct session *session = service->sessions; session; session = session->next)
		if (!trusts(service, &session->facts.prover)) {
			session->is_withdrawn = true;
			link_interrupt(session->link, withdrawn_cause);
		}
	(void)pthread_mutex_unlock(&service->lock);
}

/* A slip in a file of keys must not end the workloads of its provers. Their sessions go on, but earn no token
 * unless their keys are back by then. */
void service_reload(struct service *service)
{
	struct outbox *log = service->options.log;
	struct error keys;
	struct error models;
	bool has_keys = provers_reload(service->provers, &keys);
	bool has_models;

	if (has_keys)
		end_withdrawn_sessions(service);
	has_models = model_set_reload(service->models, &models);
	count_models(service);
	metrics_add(service->options.metrics, has_keys && has_models ? METRIC_RELOADS : METRIC_RELOADS_FAILED,
	            1);
	if (!has_keys)
		server_log(log, "a key that cannot be read is not trusted: %s", keys.cause);
	if (has_models)
		server_log(log, "reloaded the models and the trusted keys, which number %zu",
		           provers_count(service->provers));
	else
		server_log(log, "reloaded the trusted keys, which number %zu, but not the models: %s",
		           provers_count(service->provers), models.cause);
}

/* Each session has a moment to tell its prover, and then its link is broken. */
static void end_sessions(struct service *service)
{
	int64_t end = milliseconds_now() + FAREWELL_MS;

	(void)pthread_mutex_lock(&service->lock);
	service->closing = true;
	(void)pthread_cond_broadcast(&service->changed);
	for (const struct session *session = service->sessions; session; session = session->next)
		link_interrupt(session->link, closing_cause);
	while (service->sessions && milliseconds_now() < end)
		(void)condition_wait_until(&service->changed, &service->lock, end);
	for (const struct session *session = service->sessions; session; session = session->next)
		link_break(session->link);
	while (service->sessions)
		(void)pthread_cond_wait(&service->changed, &service->lock);
	(void)pthread_mutex_unlock(&service->lock);
	if (service->has_ended_thread)
		(void)pthread_join(service->ended_thread, NULL);
}

void service_close(struct service *service)
{
	if (!service)
		return;
	service_stop_listening(service);
	end_sessions(service);
	result_store_close(service->store);
	tls_free(service->tls);
	model_set_free(service->models);
	provers_free(service->provers);
	free(service);
}

void service_give_place(struct session *session)
{
	struct service *service = session->service;

	(void)pthread_mutex_lock(&service->lock);
	service->places_taken -= session->has_place;
	session->has_place = false;
	metrics_set(service->options.metrics, METRIC_SESSIONS_OPEN, service->places_taken);
	(void)pthread_mutex_unlock(&service->lock);
}

static void *attend(void *argument)
{
	struct session *session = argument;
	struct service *service = session->service;
	struct session **place = &service->sessions;
	pthread_t earlier;
	bool has_earlier;

	session_run(session);
	model_set_release(service->models, session->model);
	service_give_place(session);
	link_linger(session->link);

	(void)pthread_mutex_lock(&service->lock);
	while (*place != session)
		place = &(*place)->next;
	*place = session->next;
	service->session_count--;
	earlier = service->ended_thread;
	has_earlier = service->has_ended_thread;
	service->ended_thread = pthread_self();
	service->has_ended_thread = true;
	(void)pthread_cond_broadcast(&service->changed);
	(void)pthread_mutex_unlock(&service->lock);
	link_free(session->link);
	free(session);
	if (has_earlier)
		(void)pthread_join(earlier, NULL);
	return NULL;
}

/* The caller holds the lock. Sessions that only say goodbye have no place, and a limit of their own. */
static bool seat(struct service *service, struct session *session, struct error *err)
{
	unsigned most = service->options.most_sessions;
	unsigned share = service->cores / (service->places_taken + 1);
	pthread_t thread;
	int cause;

	/* A reload may have come between the handshake and the hello. */
	if (!service_still_trusts(session, err))
		return false;
	if (service->places_taken >= most || service->session_count >= 2 * most)
		return FAIL(err, "it is full: its --max-sessions is %u", most);
	session->threads = share > MOST_SESSION_THREADS ? MOST_SESSION_THREADS : share ? share : 1;
	session->has_place = true;
	session->next = service->sessions;
	cause = pthread_create(&thread, NULL, attend, session);
	if (cause)
		return FAIL(err, "it cannot start a thread: %s", strerror(cause));
	service->sessions = session;
	service->session_count++;
	metrics_set(service->options.metrics, METRIC_SESSIONS_OPEN, ++service->places_taken);
	return true;
}

bool service_admit(struct service *service, const struct session *session, struct error *err)
{
	struct session *copy = malloc(sizeof(*copy));
	bool seated;

	if (!copy)
		return FAIL_NO_MEMORY(err);
	*copy = *session;
	(void)pthread_mutex_lock(&service->lock);
	seated = seat(service, copy, err);
	(void)pthread_mutex_unlock(&service->lock);
	if (!seated)
		free(copy);
	return seated;
}

bool service_take_share(struct service *service, struct error *err)
{
	bool taken;

	(void)pthread_mutex_lock(&service->lock);
	while (!service->free_shares && !service->closing)
		(void)pthread_cond_wait(&service->changed, &service->lock);
	taken = !service->closing;
	service->free_shares -= taken;
	(void)pthread_mutex_unlock(&service->lock);
	return taken || FAIL(err, "%s", closing_cause);
}

void service_give_share(struct service *service)
{
	(void)pthread_mutex_lock(&service->lock);
	service->free_shares++;
	(void)pthread_cond_broadcast(&service->changed);
	(void)pthread_mutex_unlock(&service->lock);
}
