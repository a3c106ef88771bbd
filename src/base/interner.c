#include "base/interner.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/huge_pages.h"

struct interner_slot {
	u32 hash;
	u32 id_plus_one;
};

u64 hash_bytes(const void *data, size_t size)
{
	return XXH3_64bits(data, size);
}

static struct interner_slot *probe(const struct interner *interner, u32 hash, const void *data,
				   size_t size)
{
	size_t mask = interner->capacity - 1;

	for (size_t at = hash & mask;; at = (at + 1) & mask) {
		struct interner_slot *slot = &interner->slots[at];

		if (!slot->id_plus_one)
			return slot;
		if (slot->hash != hash)
			continue;

		struct bytes run = interner->runs.items[slot->id_plus_one - 1];

		if (run.size == size && (!size || !memcmp(run.data, data, size)))
			return slot;
	}
}

static bool grow(struct interner *interner)
{
	size_t capacity = interner->capacity ? interner->capacity * 2 : 16;
	struct interner_slot *slots =
		capacity <= 1U << 31 ? calloc(capacity, sizeof(*slots)) : NULL;

	if (!prefer_huge_pages(slots, capacity * sizeof(*slots)))
		return false;
	for (size_t i = 0; i < interner->capacity; i++) {
		size_t at = interner->slots[i].hash & (capacity - 1);

		if (!interner->slots[i].id_plus_one)
			continue;
		while (slots[at].id_plus_one)
			at = (at + 1) & (capacity - 1);
		slots[at] = interner->slots[i];
	}
	free(interner->slots);
	interner->slots = slots;
	interner->capacity = capacity;
	return true;
}

u32 interner_append(struct interner *interner, const void *data, size_t size)
{
	struct bytes run = {arena_copy(&interner->arena, data, size), size};

	if (!run.data || interner->runs.count == INTERNER_NONE - 1 ||
	    !vec_push(&interner->runs, run))
		return INTERNER_NONE;
	return interner->runs.count - 1;
}

static inline u32 add_hashed(struct interner *interner, u32 hash, const void *data, size_t size)
{
	if (unlikely(interner->used_slots * 2 >= interner->capacity) && !grow(interner))
		return INTERNER_NONE;

	struct interner_slot *slot = probe(interner, hash, data, size);

	if (!slot->id_plus_one) {
		if (interner_append(interner, data, size) == INTERNER_NONE)
			return INTERNER_NONE;
		interner->used_slots++;
		*slot = (struct interner_slot){hash, interner->runs.count};
	}
	return slot->id_plus_one - 1;
}

u32 interner_add(struct interner *interner, const void *data, size_t size)
{
	return add_hashed(interner, hash_bytes(data, size), data, size);
}

/* The run that a hash most likely stands for. */
static inline u32 guess(const struct interner *interner, u32 hash)
{
	size_t mask = interner->capacity - 1, at = hash & mask;

	while (interner->slots[at].id_plus_one && interner->slots[at].hash != hash)
		at = (at + 1) & mask;
	return interner->slots[at].id_plus_one - 1;
}

bool interner_add_batch(struct interner *interner, const struct bytes *runs, size_t count, u32 *ids)
{
	u32 hashes[INTERNER_BATCH];

	if (!interner->capacity && !grow(interner))
		return false;
	for (size_t i = 0; i < count; i++) {
		hashes[i] = hash_bytes(runs[i].data, runs[i].size);
		__builtin_prefetch(&interner->slots[hashes[i] & (interner->capacity - 1)]);
	}
	for (size_t i = 0; i < count; i++)
		if ((ids[i] = guess(interner, hashes[i])) != INTERNER_NONE)
			__builtin_prefetch(&interner->runs.items[ids[i]]);
	for (size_t i = 0; i < count; i++) {
		if (ids[i] == INTERNER_NONE)
			continue;
		__builtin_prefetch(interner->runs.items[ids[i]].data);
		__builtin_prefetch(interner->runs.items[ids[i]].data + runs[i].size);
	}
	for (size_t i = 0; i < count; i++)
		if ((ids[i] = add_hashed(interner, hashes[i], runs[i].data, runs[i].size)) ==
		    INTERNER_NONE)
			return false;
	return true;
}

u32 interner_find(const struct interner *interner, const void *data, size_t size)
{
	if (!interner->capacity)
		return INTERNER_NONE;
	return probe(interner, hash_bytes(data, size), data, size)->id_plus_one - 1;
}

const char *interner_string(struct interner *interner, const char *text, size_t length)
{
	u32 id = interner_add(interner, text, length);

	return id == INTERNER_NONE ? NULL : (const char *)interner_get(interner, id).data;
}

void interner_deinit(struct interner *interner)
{
	free(interner->slots);
	vec_deinit(&interner->runs);
	arena_deinit(&interner->arena);
	*interner = (struct interner){0};
}
