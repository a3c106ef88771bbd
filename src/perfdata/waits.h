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

static inline enum wait_kind sample_wait_kind(const struct sample *sample)
{
	return sample->weight < WAIT_KIND_COUNT ? sample->weight : WAIT_BLOCKED;
}
