/*
 * Reads untrusted binary input. A read past the end gives zero and marks the cursor as failed, and
 * so does every later read, so a parser checks once after a group of fields. A failed cursor stays
 * at the place where it failed.
 */
#pragma once

#include "base/base.h"

struct cursor {
	const u8 *start, *at, *end;
	bool swap; /* the input's byte order is not the host's */
	bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size, bool swap)
{
	const u8 *start = data ? data : "";

	return (struct cursor){start, start, start + size, swap, false};
}

static inline size_t cursor_offset(const struct cursor *cursor)
{
	return cursor->at - cursor->start;
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->end - cursor->at;
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->failed = true;
	cursor->end = cursor->at;
}

/* The next `size` bytes, or NULL. */
static inline const void *cursor_take(struct cursor *cursor, u64 size)
{
	const u8 *data = cursor->at;

	if (unlikely(size > cursor_left(cursor))) {
		cursor_fail(cursor);
		return NULL;
	}
	cursor->at += size;
	return data;
}

static inline const void *cursor_take_array(struct cursor *cursor, u64 count, u64 item_size)
{
	u64 size;

	return cursor_take(cursor,
			   __builtin_mul_overflow(count, item_size, &size) ? UINT64_MAX : size);
}

/* Moves to an offset from the start. */
static inline void cursor_seek(struct cursor *cursor, u64 offset)
{
	if (cursor->failed || offset > (size_t)(cursor->end - cursor->start))
		cursor_fail(cursor);
	else
		cursor->at = cursor->start + offset;
}

/* A cursor over the next `size` bytes, whose offsets count from the same start. */
static inline struct cursor cursor_split(struct cursor *cursor, u64 size)
{
	struct cursor part = *cursor;

	cursor_take(cursor, size);
	part.end = cursor->at;
	part.failed = cursor->failed;
	return part;
}

static inline u8 cursor_u8(struct cursor *cursor)
{
	const u8 *data = cursor_take(cursor, 1);

	return data ? *data : 0;
}

static inline u16 cursor_u16(struct cursor *cursor)
{
	const void *data = cursor_take(cursor, 2);

	return !data ? 0 : cursor->swap ? __builtin_bswap16(load_u16(data)) : load_u16(data);
}

static inline u32 cursor_u32(struct cursor *cursor)
{
	const void *data = cursor_take(cursor, 4);

	return !data ? 0 : cursor->swap ? __builtin_bswap32(load_u32(data)) : load_u32(data);
}

static inline u64 cursor_u64(struct cursor *cursor)
{
	const void *data = cursor_take(cursor, 8);

	return !data ? 0 : cursor->swap ? __builtin_bswap64(load_u64(data)) : load_u64(data);
}

/* An unsigned integer of 1 to 8 bytes. Any other size fails the cursor. */
u64 cursor_uint(struct cursor *cursor, size_t size);

u64 cursor_long_uleb(struct cursor *cursor);

static inline u64 cursor_uleb(struct cursor *cursor)
{
	if (likely(cursor->at < cursor->end && *cursor->at < 0x80))
		return *cursor->at++;
	return cursor_long_uleb(cursor);
}

s64 cursor_sleb(struct cursor *cursor);

/* A string that ends in a zero byte within the input; "" on failure. */
const char *cursor_string(struct cursor *cursor);
