#include "lang/aggregate.h"

#define SIGN_BIT (1ULL << 63)

u32 aggregate_size(const struct map *map)
{
	bool only_counts = map->aggregation == AGGREGATE_COUNT || map_is_histogram(map);

	return only_counts ? sizeof(u64) : sizeof(struct aggregate);
}

u64 aggregate_mask(const struct map *map)
{
	u64 mask = map->value->is_signed ? SIGN_BIT : 0;

	if (!aggregate_keeps_extreme(map))
		return 0;
	return map->aggregation == AGGREGATE_MIN ? ~mask : mask;
}

void aggregate_add(const struct map *map, struct aggregate *into, u64 value)
{
	aggregate_merge(map, into, &(struct aggregate){1, value ^ aggregate_mask(map)});
}

void aggregate_merge(const struct map *map, struct aggregate *into, const struct aggregate *from)
{
	into->count += from->count;
	if (aggregate_size(map) == sizeof(*from))
		into->value = aggregate_keeps_extreme(map) ? MAX(into->value, from->value)
							   : into->value + from->value;
}

u64 aggregate_result(const struct map *map, const struct aggregate *aggregate)
{
	if (!aggregate->count)
		return 0;
	switch (map->aggregation) {
	case AGGREGATE_SUM:
	case AGGREGATE_MIN:
	case AGGREGATE_MAX:
		return aggregate->value ^ aggregate_mask(map);
	case AGGREGATE_AVG:
	case AGGREGATE_STATS:
		if (map->value->is_signed && (s64)aggregate->value < 0)
			return -(-aggregate->value / aggregate->count);
		return aggregate->value / aggregate->count;
	default:
		return aggregate->count;
	}
}

u32 histogram_bucket_count(const struct map *map)
{
	if (map->aggregation == AGGREGATE_HIST)
		return 1 + ((64 - map->hist_bits + 1) << map->hist_bits);
	/* A last step that the maximum cuts short has a bucket too. */
	return 2 + ((u64)map->lhist_max - map->lhist_min - 1) / map->lhist_step + 1;
}

static u32 linear_bucket(const struct map *map, u64 value)
{
	if (!map->value->is_signed && value >= SIGN_BIT)
		return histogram_bucket_count(map) - 1;
	if ((s64)value < map->lhist_min)
		return 0;
	if ((s64)value >= map->lhist_max)
		return histogram_bucket_count(map) - 1;
	return 1 + (value - map->lhist_min) / map->lhist_step;
}

u32 histogram_bucket(const struct map *map, u64 value)
{
	if (map->aggregation == AGGREGATE_LHIST)
		return linear_bucket(map, value);
	if (map->value->is_signed && (s64)value < 0)
		return 0;

	/* As in floating point: an exponent, then the leading one and hist_bits more bits. */
	u32 exponent = 63 - __builtin_clzll(value >> map->hist_bits | 1);

	return 1 + (exponent << map->hist_bits) + (value >> exponent);
}

u64 histogram_bucket_start(const struct map *map, u32 bucket)
{
	u32 rank = bucket - 1;

	if (map->aggregation == AGGREGATE_LHIST) {
		if (bucket == histogram_bucket_count(map) - 1)
			return map->lhist_max;
		return map->lhist_min + (u64)rank * map->lhist_step;
	}

	u32 exponent = MAX(rank >> map->hist_bits, 1) - 1;

	return (u64)(rank - (exponent << map->hist_bits)) << exponent;
}
