#include "base/cursor.h"

u64 cursor_uint(struct cursor *cursor, size_t size)
{
	const u8 *data = cursor_take(cursor, size >= 1 && size <= 8 ? size : UINT64_MAX);
	bool big_endian = HOST_IS_BIG_ENDIAN != cursor->swap;
	u64 value = 0;

	for (size_t i = 0; data && i < size; i++)
		value = value << 8 | data[big_endian ? i : size - 1 - i];
	return value;
}

/* Bits past the 64th are dropped: assemblers pad numbers with them. */
static u64 read_leb(struct cursor *cursor, bool is_signed)
{
	unsigned shift = 0;
	u64 value = 0;
	u8 byte;

	do {
		byte = cursor_u8(cursor);
		if (shift < 64) {
			value |= (u64)(byte & 0x7f) << shift;
			shift += 7;
		}
	} while (byte & 0x80);
	if (is_signed && shift < 64 && (byte & 0x40))
		value |= UINT64_MAX << shift;
	return cursor->failed ? 0 : value;
}

u64 cursor_long_uleb(struct cursor *cursor)
{
	return read_leb(cursor, false);
}

s64 cursor_sleb(struct cursor *cursor)
{
	return (s64)read_leb(cursor, true);
}

const char *cursor_string(struct cursor *cursor)
{
	const u8 *zero = memchr(cursor->at, 0, cursor_left(cursor));

	if (!zero) {
		cursor_fail(cursor);
		return "";
	}
	return cursor_take(cursor, zero - cursor->at + 1);
}
