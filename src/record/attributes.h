/* Turns the flags of `record` into each event's perf_event_attr. */
#pragma once

#include "record/record.h"

/*
 * Completes options->events: the default event if there is none, and at the end a dummy event if
 * no other can be relied on to report forks and mappings.
 */
MUST_USE struct sonde_error *attributes_configure(struct record_options *options,
						  const struct target *target);

/* Whether that is the dummy event, which runs even while the others are stopped. */
static inline bool event_only_tracks(const struct event *event)
{
	return event_is_software(event, PERF_COUNT_SW_DUMMY);
}
