#include "base/radix_sort.h"

enum {
	DIGIT_BITS = 8,
	DIGIT_VALUES = 1 << DIGIT_BITS
};

static void distribute(const struct keyed_item *from, struct keyed_item *to, size_t count,
		       unsigned shift)
{
	size_t places[DIGIT_VALUES] = {0}, total = 0;

	for (size_t i = 0; i < count; i++)
		places[(from[i].key >> shift) % DIGIT_VALUES]++;
	for (size_t digit = 0; digit < DIGIT_VALUES; digit++) {
		total += places[digit];
		places[digit] = total - places[digit];
	}
	for (size_t i = 0; i < count; i++)
		to[places[(from[i].key >> shift) % DIGIT_VALUES]++] = from[i];
}

bool radix_sort(struct keyed_item *items, size_t count)
{
	bool is_sorted = true;
	u64 varying = 0;

	for (size_t i = 1; i < count; i++) {
		varying |= items[i].key ^ items[0].key;
		is_sorted &= items[i - 1].key <= items[i].key;
	}
	if (is_sorted)
		return true;

	AUTO_FREE struct keyed_item *spare = reallocarray(NULL, count, sizeof(*spare));
	struct keyed_item *from = items, *to = spare;

	if (!spare)
		return false;
	while (varying) {
		unsigned shift = __builtin_ctzll(varying);
		struct keyed_item *filled = to;

		distribute(from, to, count, shift);
		varying &= ~((u64)(DIGIT_VALUES - 1) << shift);
		to = from;
		from = filled;
	}
	if (from != items)
		memcpy(items, from, count * sizeof(*items));
	return true;
}
