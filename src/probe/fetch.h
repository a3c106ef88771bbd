/*
 * Arguments as the kernel's probe events take them. Those can only load and offset, so a value that
 * needs more is refused, with errno ENOTSUP.
 */
#pragma once

#include "probe/values.h"

/* In the target's arena. */
struct fetch {
	const char *text; /* "+8(%di)" */
	const char *type; /* "s32" */
};

/* The argument gives the type that was asked for, if any. */
MUST_USE struct sonde_error *fetch_value(struct probe_target *target, const struct probe_site *site,
					 const struct probe_value *value,
					 const struct probe_argument *argument,
					 struct fetch *fetch);

/* What one operand of an SDT marker is, from its text: "-4@8(%rsp)". */
MUST_USE struct sonde_error *marker_operand_value(struct probe_target *target, struct span operand,
						  struct probe_value *value);
