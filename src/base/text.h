/* Lines, lists and numbers in text that people or the kernel wrote. */
#pragma once

#include "base/base.h"

/* Characters that someone else owns, with no zero byte promised at the end. */
struct span {
	const char *text;
	size_t length;
};

/* For printf's "%.*s". */
#define SPAN_ARGS(span) (int)(span).length, (span).text

static inline struct span span_of(const char *text)
{
	return (struct span){text, strlen(text)};
}

static inline bool span_is(struct span span, const char *text)
{
	return span.length == strlen(text) &&
	       (!span.length || !memcmp(span.text, text, span.length));
}

static inline bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* The caller frees it. NULL when memory runs out. */
MUST_USE PRINTF_LIKE(1) char *text_printf(const char *format, ...);

bool ends_with(const char *text, const char *suffix);
struct span span_trim(struct span span);
struct span span_without_bom(struct span span);

/* Takes the text before the next separator off the front of `rest`. False when none is left. */
bool span_next(struct span *rest, char separator, struct span *item);

/* As span_next() for lines, without their LF or CRLF. */
bool span_next_line(struct span *rest, struct span *line);

/* All of the span must be the number. Base 0 means decimal, or hexadecimal after "0x". */
MUST_USE bool span_to_u64(struct span span, unsigned base, u64 *value);
