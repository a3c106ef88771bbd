#include "base/intmap.h"

#include "base/huge_pages.h"

static bool grow(struct intmap *map)
{
	struct intmap grown = {.capacity = map->capacity ? map->capacity * 2 : 16,
			       .count = map->count};

	grown.entries = calloc(grown.capacity, sizeof(*grown.entries));
	if (!prefer_huge_pages(grown.entries, grown.capacity * sizeof(*grown.entries)))
		return false;
	intmap_foreach(entry, map)
		*intmap_probe(&grown, entry->key) = *entry;
	free(map->entries);
	*map = grown;
	return true;
}

bool intmap_put(struct intmap *map, u64 key, u64 value)
{
	if (map->count * 3 >= map->capacity * 2 && !grow(map))
		return false;

	struct intmap_entry *entry = intmap_probe(map, key);

	map->count += !entry->value;
	*entry = (struct intmap_entry){key, value};
	return true;
}

void intmap_remove(struct intmap *map, u64 key)
{
	if (!intmap_get(map, key))
		return;

	size_t mask = map->capacity - 1, hole = intmap_probe(map, key) - map->entries;

	/* Pull back each later entry that a search could no longer reach across the hole. */
	for (size_t slot = (hole + 1) & mask; map->entries[slot].value; slot = (slot + 1) & mask) {
		size_t home = hash_u64(map->entries[slot].key) & mask;

		if (((slot - home) & mask) >= ((slot - hole) & mask)) {
			map->entries[hole] = map->entries[slot];
			hole = slot;
		}
	}
	map->entries[hole].value = 0;
	map->count--;
}

void intmap_deinit(struct intmap *map)
{
	free(map->entries);
	*map = (struct intmap){0};
}
