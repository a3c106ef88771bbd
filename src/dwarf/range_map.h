/* Address ranges that may nest and overlap, each with a number. Add them all, seal, then ask. */
#pragma once

#include "base/vec.h"

#define RANGE_NONE UINT32_MAX

struct range_entry {
	u64 start, end;
	u32 value;
	u32 open; /* the last entry before this one that holds `start`, or RANGE_NONE */
};

struct range_map {
	VEC(struct range_entry) entries;
};

/* Ignores an empty range. False when memory runs out. */
MUST_USE bool range_map_add(struct range_map *map, u64 start, u64 end, u32 value);
void range_map_seal(struct range_map *map);
void range_map_deinit(struct range_map *map);

/* The next range that holds the address after `previous` (NULL to begin), or NULL. */
const struct range_entry *range_map_next(const struct range_map *map, u64 address,
					 const struct range_entry *previous);

/* Of the ranges that hold the address, the lowest and the highest number; or RANGE_NONE. */
u32 range_map_lowest(const struct range_map *map, u64 address);
u32 range_map_highest(const struct range_map *map, u64 address);
