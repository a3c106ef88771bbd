/* The ratio that perf shows beside a count. */
#pragma once

#include "stat/tally.h"

enum metric_form {
	METRIC_NONE,
	METRIC_RATE,	/* with three decimals */
	METRIC_RATIO,	/* with two */
	METRIC_PERCENT, /* with two */
};

struct metric {
	enum metric_form form;
	double value;
	const char *unit;
};

struct metric metric_of(const struct tally *tally, const struct tally_place *place, size_t index);
