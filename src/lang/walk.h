/* Visits every statement and expression of a handler, each before its parts. */
#pragma once

#include "lang/ir.h"

/* Either function may be NULL. An error ends the walk. */
struct ir_visitor {
	void *context;
	struct sonde_error *(*statement)(void *context, const struct statement *statement);
	struct sonde_error *(*expr)(void *context, const struct expr *expr);
};

MUST_USE struct sonde_error *ir_walk(const struct statement *first,
				     const struct ir_visitor *visitor);
