/*
 * Numbers as text, eight digits at a time and with hardly a branch, for output that is mostly
 * numbers. Each function may scribble on DIGITS_ROOM bytes, and returns the end of the number.
 */
#pragma once

#include <endian.h>

#include "base/base.h"

enum {
	DIGITS_ROOM = 24,
	DIGITS_PER_WORD = 8,
	HEX_DIGITS_MAX = 16,
};

#define EACH_BYTE(byte) (0x0101010101010101ULL * (byte))
#define TEN_TO_THE_8 100000000

/* Stores a word whose highest byte is the first character. */
static inline void put_characters(char *to, u64 characters)
{
	characters = htobe64(characters);
	memcpy(to, &characters, sizeof(characters));
}

static inline u64 hex_characters(u32 value)
{
	u64 nibbles = value;

	nibbles = (nibbles | nibbles << 16) & 0x0000ffff0000ffffULL;
	nibbles = (nibbles | nibbles << 8) & 0x00ff00ff00ff00ffULL;
	nibbles = (nibbles | nibbles << 4) & EACH_BYTE(0x0f);

	u64 is_letter = (nibbles + EACH_BYTE(6)) >> 4 & EACH_BYTE(1);

	return nibbles + EACH_BYTE('0') + is_letter * ('a' - '0' - 10);
}

static inline int hex_length(u64 value)
{
	return HEX_DIGITS_MAX - __builtin_clzll(value | 1) / 4;
}

/* With leading zeros to at least `min_digits`, which is at most HEX_DIGITS_MAX. */
static inline char *put_hex(char *to, u64 value, int min_digits)
{
	int count = MAX(hex_length(value), min_digits);

	value <<= 4 * (HEX_DIGITS_MAX - count);
	put_characters(to, hex_characters(value >> 32));
	if (count > DIGITS_PER_WORD)
		put_characters(to + DIGITS_PER_WORD, hex_characters(value));
	return to + count;
}

static inline int decimal_length(u64 value)
{
	int length = 1;

	for (; value >= 10000; value /= 10000)
		length += 4;
	return length + (value >= 10) + (value >= 100) + (value >= 1000);
}

/*
 * The digits of a number below 10^8, one to a byte. Each step splits every lane in two, dividing by
 * a multiplication and a shift that are exact for the lane's range.
 */
static inline u64 decimal_digits(u32 value)
{
	u64 fours = (u64)(value / 10000) << 32 | value % 10000;
	u64 hundreds = fours * 10486 >> 20 & 0x0000007f0000007fULL;
	u64 twos = hundreds << 16 | (fours - 100 * hundreds);
	u64 tens = twos * 103 >> 10 & 0x000f000f000f000fULL;

	return tens << 8 | (twos - 10 * tens);
}

/* Exactly `count` digits, 1 to DIGITS_PER_WORD, of a number that has no more. */
static inline char *put_few_digits(char *to, u32 value, int count)
{
	put_characters(to, (decimal_digits(value) + EACH_BYTE('0'))
				   << 8 * (DIGITS_PER_WORD - count));
	return to + count;
}

static inline char *put_decimal(char *to, u64 value)
{
	if (value < 10) {
		*to = '0' + value;
		return to + 1;
	}
	if (likely(value < TEN_TO_THE_8))
		return put_few_digits(to, value, decimal_length(value));

	u64 high = value / TEN_TO_THE_8;

	if (high < TEN_TO_THE_8) {
		to = put_few_digits(to, high, decimal_length(high));
	} else {
		to = put_few_digits(to, high / TEN_TO_THE_8, decimal_length(high / TEN_TO_THE_8));
		to = put_few_digits(to, high % TEN_TO_THE_8, DIGITS_PER_WORD);
	}
	return put_few_digits(to, value % TEN_TO_THE_8, DIGITS_PER_WORD);
}

/* Exactly HEX_DIGITS_MAX characters, with `padding` in place of the leading zeros. */
static inline void put_hex_field(char *to, u64 value, char padding)
{
	int zeros = __builtin_clzll(value | 1) / 4;

	for (int half = 0; half < 2; half++, zeros -= DIGITS_PER_WORD, value <<= 32) {
		u64 kept = zeros <= 0		     ? UINT64_MAX
			   : zeros < DIGITS_PER_WORD ? UINT64_MAX >> 8 * zeros
						     : 0;

		put_characters(to + half * DIGITS_PER_WORD,
			       (hex_characters(value >> 32) & kept) |
				       (EACH_BYTE((u8)padding) & ~kept));
	}
}
