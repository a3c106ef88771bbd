/* Sorts numbered items by 64-bit keys, in time linear in their count. */
#pragma once

#include "base/base.h"

struct keyed_item {
	u64 key;
	u32 item;
};

/* Ascending, and stable, so sorting by one key after another sorts by all. False without memory. */
MUST_USE bool radix_sort(struct keyed_item *items, size_t count);
