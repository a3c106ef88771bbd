/* The events that this machine has, as `perf list` shows them. */
#pragma once

#include "base/out.h"

struct list_options {
	/* Each is a class, such as "sw" or "tracepoint", a glob, or part of a name. None is all. */
	char *const *patterns;
	size_t pattern_count;
	bool shows_details; /* a tracepoint's fields, and the terms of a PMU's event */
	bool names_only;
	bool is_json;
};

/* Finding nothing for a glob or a name is an error. */
MUST_USE struct sonde_error *list_events(const struct list_options *options, struct out *out,
					 const struct warning_sink *warnings);
