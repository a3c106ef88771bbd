#include "dwarf/range_map.h"

bool range_map_add(struct range_map *map, u64 start, u64 end, u32 value)
{
	if (start >= end)
		return true;
	return map->entries.count < RANGE_NONE &&
	       vec_push(&map->entries, (struct range_entry){start, end, value, RANGE_NONE});
}

static int compare_starts(const void *left, const void *right)
{
	const struct range_entry *a = left, *b = right;

	return COMPARE(a->start, b->start);
}

/* From the entry at `index` backwards, the first that has not ended by `address`. */
static u32 still_open(const struct range_map *map, u32 index, u64 address)
{
	while (index != RANGE_NONE && map->entries.items[index].end <= address)
		index = map->entries.items[index].open;
	return index;
}

void range_map_seal(struct range_map *map)
{
	struct range_entry *entries = map->entries.items;

	vec_sort(&map->entries, compare_starts);
	for (u32 i = 1; i < map->entries.count; i++)
		entries[i].open = still_open(map, i - 1, entries[i].start);
}

void range_map_deinit(struct range_map *map)
{
	vec_deinit(&map->entries);
}

static u32 find(const struct range_map *map, u64 address, bool wants_highest)
{
	const struct range_entry *entries = map->entries.items;
	u32 low = 0, high = map->entries.count, best = RANGE_NONE;

	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (entries[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	for (u32 i = low ? low - 1 : RANGE_NONE; (i = still_open(map, i, address)) != RANGE_NONE;
	     i = entries[i].open)
		if (best == RANGE_NONE || (entries[i].value > best) == wants_highest)
			best = entries[i].value;
	return best;
}

u32 range_map_lowest(const struct range_map *map, u64 address)
{
	return find(map, address, false);
}

u32 range_map_highest(const struct range_map *map, u64 address)
{
	return find(map, address, true);
}
