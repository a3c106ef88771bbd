/* The engine warns from any thread. The library's user hears of it on their own. */
#pragma once

#include "base/out.h"
#include "library/library.h"

struct warning_queue {
	struct warning_sink sink; /* for the engine */
	sonde_warning_handler *handler;
	void *context;
	pthread_mutex_t lock;
	struct out messages; /* each ends in a zero byte */
};

/* The handler may be NULL. The queue must not move afterwards. */
void warning_queue_init(struct warning_queue *queue, sonde_warning_handler *handler, void *context);
void warning_queue_deliver(struct warning_queue *queue);
void warning_queue_deinit(struct warning_queue *queue);
