/* Finds the name that someone most likely meant. Set `wanted`, then offer each known name. */
#pragma once

#include "base/base.h"

enum {
	SUGGESTION_LENGTH_MAX = 127 /* longer names are never suggested */
};

struct suggestion {
	const char *wanted;
	char best[SUGGESTION_LENGTH_MAX + 1]; /* empty while nothing is near enough */
	unsigned distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *name);

/* The end of a message: "; did you mean 'NAME'?", or nothing. */
struct suggestion_text {
	char text[SUGGESTION_LENGTH_MAX + sizeof("; did you mean ''?")];
};

struct suggestion_text suggestion_text(const struct suggestion *suggestion);
