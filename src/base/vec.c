#include "base/vec.h"

#include "base/huge_pages.h"

bool vec_grow(void *items_slot, size_t *capacity, size_t wanted, size_t item_size)
{
	size_t grown = MAX(MAX(wanted, *capacity * 2), (size_t)8);
	void *items;

	memcpy(&items, items_slot, sizeof(items));
	items = prefer_huge_pages(reallocarray(items, grown, item_size), grown * item_size);
	if (!items)
		return false;
	memcpy(items_slot, &items, sizeof(items));
	*capacity = grown;
	return true;
}
