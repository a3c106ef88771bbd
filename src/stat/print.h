/* A tally in perf stat's three forms. */
#pragma once

#include "base/out.h"
#include "stat/tally.h"

struct stat_style {
	const char *separator; /* for CSV, or NULL */
	bool is_json;
	bool groups_digits; /* in text, if the locale does */
	bool shows_each_run;
};

/* `subject` follows "Performance counter stats for" in text. */
void print_totals(struct out *out, const struct stat_style *style, const struct tally *tally,
		  const char *subject);

/* The interval with that number, from 0, which ended at that time. */
void print_interval(struct out *out, const struct stat_style *style, const struct tally *tally,
		    u64 number, u64 time_ns);
