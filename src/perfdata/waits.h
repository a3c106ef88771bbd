/*
 * Waits in a recording. Each is a sample of the event "offcpu-time", whose period is nanoseconds.
 *
 * In sonde's, the time is the start of the wait and the weight is its kind. A sample of
 * "offcpu-waker" has the thread and stack that ended a wait: its address is the waiter's tid, and
 * its period the time that had passed.
 */
#pragma once

#include "perfdata/sample.h"

#define WAIT_EVENT_NAME "offcpu-time"
#define WAKER_EVENT_NAME "offcpu-waker"

/* perf gives times from here on to the totals that it writes at the end of a file. */
#define WAIT_TOTALS_TIME 0xffffffff00000000ULL

/* These numbers are in files. */
enum wait_kind {
	WAIT_BLOCKED, /* sleeping or uninterruptible: the recorder could not tell */
	WAIT_SLEEPING,
	WAIT_UNINTERRUPTIBLE,
	WAIT_RUNNABLE,
	WAIT_KIND_COUNT,
};

static inline bool event_is_waker(const struct recorded_event *event)
{
	return event->attr.config == PERF_COUNT_SW_BPF_OUTPUT && event->name &&
	       !strcmp(event->name, WAKER_EVENT_NAME);
}

/*
 * From perf 6.16 on, the thread, period and chain of a wait are in the sample's raw data. This
 * moves them to their usual fields.
 */
static inline void sample_unpack_wait(struct sample *sample)
{
	struct cursor payload =
		cursor_over(sample->raw.data, sample->raw.size, sample->event->swapped);
	u32 pid = cursor_u32(&payload), tid = cursor_u32(&payload);
	u64 period = cursor_u64(&payload), count = cursor_u64(&payload);
	struct words chain = {cursor_take_array(&payload, count, sizeof(u64)), count, payload.swap};
	u64 cgroup = cursor_u64(&payload);

	if (payload.failed)
		return;
	sample->pid = pid;
	sample->tid = tid;
	sample->period = period;
	sample->callchain = chain;
	sample->cgroup = cgroup;
	sample->raw = (struct bytes){0};
	sample->misc = PERF_RECORD_MISC_USER;
	sample->ip = 0;
	for (size_t i = 0; i < count && !sample->ip; i++)
		sample->ip = word_at(chain, i) < PERF_CONTEXT_MAX ? word_at(chain, i) : 0;
}

static inline enum wait_kind sample_wait_kind(const struct sample *sample)
{
	return sample->weight < WAIT_KIND_COUNT ? sample->weight : WAIT_BLOCKED;
}
