/*
 * Keys as they are stored. A string's type is often a kilobyte long and its text a few bytes, so a
 * stored key keeps only the words that hold the text and its zero byte.
 */
#pragma once

#include "interp/interp.h"

/* The result is a temporary. */
struct bytes evaluate_key(struct interp *interp, const struct expr *key);

/* Gives a stored key the layout of its type, a tuple. */
void expand_key(const struct value_type *type, struct bytes stored, u8 *to);
