/* One of a script's maps: values of one size, under keys of any whole number of words. */
#pragma once

#include "base/intmap.h"

struct element {
	struct element *next; /* with the same hash */
	u64 key_size;
	u64 words[]; /* the value, then the key */
};

/* Set the value's size, a multiple of 8, and zero the rest. */
struct store {
	u32 value_size;
	struct intmap by_hash;
	size_t count;
};

static inline struct bytes element_key(const struct store *store, const struct element *element)
{
	return (struct bytes){(const u8 *)element->words + store->value_size, element->key_size};
}

/* These give the value, which stays where it is until its key is removed; or NULL. */
void *store_find(const struct store *store, struct bytes key);
/* A new value is zeros. */
MUST_USE void *store_find_or_add(struct store *store, struct bytes key);

void store_remove(struct store *store, struct bytes key);

/* Leaves it empty and ready. */
void store_clear(struct store *store);

/* The store must not change meanwhile. */
#define store_foreach(element_name, store)                                               \
	intmap_foreach(chain_, &(store)->by_hash)                                        \
		for (struct element * (element_name) = (void *)(uintptr_t)chain_->value; \
		     (element_name); (element_name) = (element_name)->next)
