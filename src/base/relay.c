#include "base/relay.h"

#include <pthread.h>

#include "base/workers.h"

struct relay {
	void (*job)(void *context);
	void *context;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t has_changed;
	bool is_busy, is_stopping;
};

static void *do_jobs(void *argument)
{
	struct relay *relay = argument;

	pthread_mutex_lock(&relay->lock);
	while (relay->is_busy || !relay->is_stopping) {
		if (!relay->is_busy) {
			pthread_cond_wait(&relay->has_changed, &relay->lock);
			continue;
		}
		pthread_mutex_unlock(&relay->lock);
		relay->job(relay->context);
		pthread_mutex_lock(&relay->lock);
		relay->is_busy = false;
		pthread_cond_signal(&relay->has_changed);
	}
	pthread_mutex_unlock(&relay->lock);
	return NULL;
}

struct relay *relay_create(void (*job)(void *context), void *context)
{
	AUTO_FREE struct relay *relay = workers_available() > 1 ? malloc(sizeof(*relay)) : NULL;

	if (!relay)
		return NULL;
	*relay = (struct relay){job, context, .lock = PTHREAD_MUTEX_INITIALIZER,
				.has_changed = PTHREAD_COND_INITIALIZER};
	return pthread_create(&relay->thread, NULL, do_jobs, relay) ? NULL : TAKE(relay);
}

static void raise_flag(struct relay *relay, bool *flag)
{
	pthread_mutex_lock(&relay->lock);
	*flag = true;
	pthread_mutex_unlock(&relay->lock);
	pthread_cond_signal(&relay->has_changed);
}

void relay_start(struct relay *relay)
{
	raise_flag(relay, &relay->is_busy);
}

void relay_wait(struct relay *relay)
{
	if (!relay)
		return;
	pthread_mutex_lock(&relay->lock);
	while (relay->is_busy)
		pthread_cond_wait(&relay->has_changed, &relay->lock);
	pthread_mutex_unlock(&relay->lock);
}

void relay_destroy(struct relay *relay)
{
	if (!relay)
		return;
	raise_flag(relay, &relay->is_stopping);
	pthread_join(relay->thread, NULL);
	free(relay);
}
