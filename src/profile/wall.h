/* Running and waiting in one unit, nanoseconds, for `--wall`. */
#pragma once

#include "base/intmap.h"
#include "perfdata/recording.h"
#include "perfdata/waits.h"
#include "profile/weights.h"

#define WALL_EVENT_NAME "wall-time"

/* What a thread was doing. The waits are in the order of enum wait_kind. */
enum thread_state {
	STATE_RUNNING,
	STATE_BLOCKED,
	STATE_SLEEPING,
	STATE_UNINTERRUPTIBLE,
	STATE_RUNNABLE,
	STATE_COUNT,
};

const char *thread_state_name(enum thread_state state);

static inline enum thread_state sample_thread_state(const struct sample *sample)
{
	return event_is_off_cpu(sample->event) ? STATE_BLOCKED + sample_wait_kind(sample)
					       : STATE_RUNNING;
}

/* Cycles at a fixed frequency, which perf records by default, measure time as well as a clock. */
bool event_measures_running(const struct recorded_event *event);

/* Whether the kernel's function of that name is where an interrupt comes in. */
bool is_interrupt_entry(const char *name);

struct wall {
	/* Rows of running and of waiting both get the index of the latter. */
	const struct recorded_event *running, *waiting;
	struct intmap last_waits; /* tid -> the row of its latest wait + 1 */
};

/* Fails if the recording has no waits. */
MUST_USE struct sonde_error *wall_find_events(struct wall *wall, const struct recording *recording);

/* The time that a sample stands for. False if it has no part in the picture. */
bool wall_weigh(const struct wall *wall, const struct sample *sample, u64 *nanoseconds);

struct profile;
struct profile_row;

/*
 * A waker's frames, innermost first, from the call that did the waking. If that was in an
 * interrupt, the frames that it happened to interrupt are left out.
 */
MUST_USE struct sonde_error *wall_waker_frames(const struct profile *profile,
					       const struct profile_row *row,
					       struct word_list *list, bool *is_interrupt);
