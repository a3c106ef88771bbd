/* A hash map from any 64-bit key to a nonzero 64-bit value or pointer. 0 means "absent". */
#pragma once

#include "base/base.h"

struct intmap_entry {
	u64 key, value;
};

struct intmap {
	struct intmap_entry *entries;
	size_t capacity, count;
};

static inline u64 hash_u64(u64 key)
{
	key = (key ^ key >> 32) * 0x9e3779b97f4a7c15ULL;
	return key ^ key >> 32;
}

/* The entry that holds `key`, or the empty one where it belongs. The map must have entries. */
static inline struct intmap_entry *intmap_probe(const struct intmap *map, u64 key)
{
	size_t mask = map->capacity - 1, slot = hash_u64(key) & mask;

	while (map->entries[slot].value && map->entries[slot].key != key)
		slot = (slot + 1) & mask;
	return &map->entries[slot];
}

static inline u64 intmap_get(const struct intmap *map, u64 key)
{
	return map->count ? intmap_probe(map, key)->value : 0;
}

/* Starts to fetch the memory that a later look-up of the key will need. */
static inline void intmap_prefetch(const struct intmap *map, u64 key)
{
	if (map->capacity)
		__builtin_prefetch(&map->entries[hash_u64(key) & (map->capacity - 1)]);
}

/* Adds or replaces. False when memory runs out. */
MUST_USE bool intmap_put(struct intmap *map, u64 key, u64 value);
void intmap_remove(struct intmap *map, u64 key);
void intmap_deinit(struct intmap *map);

static inline void *intmap_get_pointer(const struct intmap *map, u64 key)
{
	return (void *)(uintptr_t)intmap_get(map, key);
}

static inline MUST_USE bool intmap_put_pointer(struct intmap *map, u64 key, const void *value)
{
	return intmap_put(map, key, (uintptr_t)value);
}

/* `entry` points at each entry, in no useful order. */
#define intmap_foreach(entry, map)                                             \
	for (struct intmap_entry * (entry) = (map)->entries;                   \
	     (entry) && (entry) < (map)->entries + (map)->capacity; (entry)++) \
		if ((entry)->value)
