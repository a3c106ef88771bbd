/* The arithmetic of aggregations, shared by whatever fills them and whatever prints them. */
#pragma once

#include "lang/program.h"

/* All zeros is empty. count() and each bucket of a histogram store only `count`. */
struct aggregate {
	u64 count;
	u64 value; /* a total; for min() and max(), the extreme XOR aggregate_mask() */
};

static inline bool map_is_histogram(const struct map *map)
{
	return map->aggregation == AGGREGATE_HIST || map->aggregation == AGGREGATE_LHIST;
}

static inline bool aggregate_keeps_extreme(const struct map *map)
{
	return map->aggregation == AGGREGATE_MIN || map->aggregation == AGGREGATE_MAX;
}

/* The bytes of struct aggregate that the map stores. */
u32 aggregate_size(const struct map *map);

/* XOR with this makes the wanted extreme the greatest unsigned number, and 0 the least wanted. */
u64 aggregate_mask(const struct map *map);

void aggregate_add(const struct map *map, struct aggregate *into, u64 value);
void aggregate_merge(const struct map *map, struct aggregate *into, const struct aggregate *from);

/* The count, sum, minimum, maximum or (for stats() too) average; signed if map->value is. */
u64 aggregate_result(const struct map *map, const struct aggregate *aggregate);

/*
 * Bucket 0 holds what is below the range: negative values for hist(), those below the minimum for
 * lhist(). With 0 bits, hist() goes on with [0], [1], [2, 4), [4, 8); ply shows [0] and [1] as one.
 * The last bucket of lhist() holds what is at or above the maximum.
 */
u32 histogram_bucket_count(const struct map *map);
u32 histogram_bucket(const struct map *map, u64 value);

/* The least value of a bucket other than 0; for lhist() an s64. */
u64 histogram_bucket_start(const struct map *map, u32 bucket);
