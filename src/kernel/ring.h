/*
 * A perf event's ring buffer. The kernel appends whole records at the head; what lies between the
 * tail and the head is ours until we release it.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"

struct ring {
	struct perf_event_mmap_page *control;
	const u8 *data;
	size_t size; /* of the data: a power of two */
	u64 tail;
	u8 *joined; /* holds a record that wraps around the end */
};

/* `pages` is a power of two. The errno is EPERM or ENOMEM if a smaller ring might do. */
MUST_USE struct sonde_error *ring_init(struct ring *ring, int event_fd, size_t pages);
void ring_deinit(struct ring *ring);

static inline u64 ring_head(const struct ring *ring)
{
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/*
 * The record at *position, which moves past it; NULL once that reaches `head`. Start at ring->tail.
 * A record lasts until it is released, but only one that wraps can be held at a time.
 */
const struct perf_event_header *ring_next(struct ring *ring, u64 *position, u64 head);

/* Hands everything before `position` back to the kernel. */
static inline void ring_release(struct ring *ring, u64 position)
{
	ring->tail = position;
	__atomic_store_n(&ring->control->data_tail, position, __ATOMIC_RELEASE);
}
