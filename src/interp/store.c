#include "interp/store.h"

#include "base/interner.h"

/* A key of one word is its own hash, so it needs no comparing either. */
static inline u64 hash_of(struct bytes key)
{
	return key.size == sizeof(u64) ? load_u64(key.data) : hash_bytes(key.data, key.size);
}

static inline bool has_key(const struct store *store, const struct element *element,
			   struct bytes key)
{
	return element->key_size == key.size &&
	       (key.size == sizeof(u64) ||
		!memcmp(element_key(store, element).data, key.data, key.size));
}

static inline void *find_in_chain(const struct store *store, struct element *element,
				  struct bytes key)
{
	while (element && unlikely(!has_key(store, element, key)))
		element = element->next;
	return element ? element->words : NULL;
}

void *store_find(const struct store *store, struct bytes key)
{
	return find_in_chain(store, intmap_get_pointer(&store->by_hash, hash_of(key)), key);
}

void *store_find_or_add(struct store *store, struct bytes key)
{
	u64 hash = hash_of(key);
	struct element *first = intmap_get_pointer(&store->by_hash, hash);
	void *value = find_in_chain(store, first, key);

	if (likely(value))
		return value;

	AUTO_FREE struct element *added = malloc(sizeof(*added) + store->value_size + key.size);

	if (!added || !intmap_put_pointer(&store->by_hash, hash, added))
		return NULL;
	added->next = first;
	added->key_size = key.size;
	memset(added->words, 0, store->value_size);
	memcpy((u8 *)added->words + store->value_size, key.data, key.size);
	store->count++;
	return TAKE(added)->words;
}

void store_remove(struct store *store, struct bytes key)
{
	if (!store->count)
		return;

	u64 hash = hash_of(key);
	struct intmap_entry *chain = intmap_probe(&store->by_hash, hash);
	struct element *first = (void *)(uintptr_t)chain->value, **link = &first;

	while (*link && !has_key(store, *link, key))
		link = &(*link)->next;

	struct element *removed = *link;

	if (!removed)
		return;
	*link = removed->next;
	free(removed);
	store->count--;
	if (first)
		chain->value = (uintptr_t)first;
	else
		intmap_remove(&store->by_hash, hash);
}

void store_clear(struct store *store)
{
	intmap_foreach(chain, &store->by_hash) {
		for (struct element *element = (void *)(uintptr_t)chain->value, *next; element;
		     element = next) {
			next = element->next;
			free(element);
		}
	}
	intmap_deinit(&store->by_hash);
	store->count = 0;
}
