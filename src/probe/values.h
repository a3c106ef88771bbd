/* What a C expression is at a site: its type, and how to compute it from registers and memory. */
#pragma once

#include "probe/sites.h"

struct probe_value {
	const struct type *type;
	/* Of an integer or a pointer, extended to 64 bits; the bits of a float. Otherwise NULL. */
	const struct term *term;
	const struct term *address; /* NULL unless it lies in memory, on a byte */
	/* The terms are wrong until the site has been through probe_site_skip_prologue(). */
	bool needs_prologue;
};

/*
 * The expression is a variable or $retval, under any of `*`, `&`, `.`, `->`, `[N]` and parentheses.
 * The error's message is a clause about "it". Its errno is ENODATA if the expression is sound but
 * its value is lost at this site, and ENOENT if no variable has the name.
 */
MUST_USE struct sonde_error *probe_value_of(struct probe_target *target,
					    const struct probe_site *site, const char *expression,
					    struct probe_value *value);

MUST_USE struct sonde_error *probe_site_skip_prologue(struct probe_target *target,
						      struct probe_site *site);

struct probe_variable {
	const char *name;
	const struct type *type;
	bool is_parameter;
};

typedef VEC(struct probe_variable) probe_variable_list;

/* The parameters in order, then the local variables; whether or not they have a value. */
MUST_USE struct sonde_error *probe_site_variables(struct probe_target *target,
						  const struct probe_site *site,
						  probe_variable_list *list);
