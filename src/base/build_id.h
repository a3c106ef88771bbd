/* The identity that a linker gives to one build of a program. */
#pragma once

#include "base/base.h"

/* perf.data and the kernel keep no more of an id than this, so a longer one is cut. */
enum {
	BUILD_ID_MAX = 20
};

struct build_id {
	u8 size;		/* 0 if there is none */
	u8 bytes[BUILD_ID_MAX]; /* zero past `size` */
};

struct build_id_text {
	char hex[2 * BUILD_ID_MAX + 1];
};

struct build_id build_id_from(const void *bytes, size_t size);
struct build_id_text build_id_text(const struct build_id *id);

/* False if either is absent. Ignores zero padding, since perf before 5.11 stored no size. */
static inline bool build_id_matches(const struct build_id *a, const struct build_id *b)
{
	return a->size && b->size && !memcmp(a->bytes, b->bytes, BUILD_ID_MAX);
}
