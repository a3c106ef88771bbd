#include "base/workers.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/text.h"

struct job_queue {
	job_function *function;
	void *context;
	size_t count;
	atomic_size_t next;
};

struct worker {
	struct job_queue *queue;
	unsigned number;
	pthread_t thread;
	struct sonde_error *error;
	size_t last_job;
};

unsigned workers_available(void)
{
	const char *setting = getenv("SONDE_THREADS");
	cpu_set_t cpus;
	u64 count;

	if (!setting || !span_to_u64(span_of(setting), 10, &count))
		count = sched_getaffinity(0, sizeof(cpus), &cpus) ? WORKERS_MAX : CPU_COUNT(&cpus);
	return MAX(MIN(count, (u64)WORKERS_MAX), 1U);
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	struct job_queue *queue = worker->queue;

	while ((worker->last_job = atomic_fetch_add(&queue->next, 1)) < queue->count) {
		worker->error = queue->function(queue->context, worker->last_job, worker->number);
		if (worker->error) {
			atomic_store(&queue->next, queue->count);
			break;
		}
	}
	return NULL;
}

struct sonde_error *workers_run(unsigned threads, size_t count, job_function *function,
				void *context)
{
	struct job_queue queue = {function, context, count, 0};
	struct worker workers[WORKERS_MAX] = {{.queue = &queue}};
	unsigned started = 1;

	/* A thread that cannot be created only leaves more jobs for the others. */
	for (; started < MIN(MIN(threads, count), (size_t)WORKERS_MAX); started++) {
		workers[started] = (struct worker){.queue = &queue, .number = started};
		if (pthread_create(&workers[started].thread, NULL, work, &workers[started]))
			break;
	}
	work(&workers[0]);

	struct worker *first = &workers[0];

	for (struct worker *worker = workers + 1; worker < workers + started; worker++) {
		pthread_join(worker->thread, NULL);
		if (worker->error && (!first->error || worker->last_job < first->last_job)) {
			sonde_error_free(first->error);
			first = worker;
		} else {
			sonde_error_free(worker->error);
		}
	}
	return first->error;
}
