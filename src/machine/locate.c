/* From an address to its numbered location. */
#include "machine/names.h"

static inline struct location_promise find_place(const struct machine *machine,
						 struct address_space *space, unsigned cpumode,
						 u64 address, bool is_return_address)
{
	const struct mapping *mapping =
		space ? space_find(space, address - is_return_address) : NULL;

	if (!mapping)
		return (struct location_promise){
			.offset = machine->options.merges_unmapped ? 0 : address,
			.cpumode = cpumode};
	return (struct location_promise){
		.dso = mapping->dso,
		.offset = address - mapping->start + mapping->offset,
		.address = address,
		.cache_tag = location_cache_tag(space, is_return_address),
		.cpumode = cpumode,
		.is_return_address = is_return_address,
	};
}

static inline struct intmap *table_of(struct machine *machine, const struct location_promise *place)
{
	return place->dso ? &place->dso->locations[place->is_return_address]
			  : &machine->unmapped[place->cpumode];
}

static struct sonde_error *add_location(struct machine *machine, struct location_promise *place)
{
	struct dso *dso = place->dso;
	struct location made = {dso, place->offset, place->cpumode, place->is_return_address,
				.function = NO_FUNCTION};

	if (dso && !dso->locations[0].count && !dso->locations[1].count)
		preloader_add(&machine->preloader, dso);
	if (machine->locations.count == FIRST_PROMISE)
		return error_new("more than the limit of %u distinct addresses", FIRST_PROMISE);
	place->location = machine->locations.count;
	TRY_ALLOC(vec_push(&machine->locations, made) &&
		  intmap_put(table_of(machine, place), place->offset, machine->locations.count));
	return NULL;
}

static inline struct sonde_error *settle(struct machine *machine, struct location_promise *place)
{
	u64 number_plus_one = intmap_get(table_of(machine, place), place->offset);
	struct location_cache_entry *entry;

	place->location = number_plus_one - 1;
	if (!number_plus_one)
		TRY(add_location(machine, place));
	if (place->cache_tag &&
	    !machine_finds_cached(machine, place->address, place->cache_tag, &entry))
		*entry = (struct location_cache_entry){place->address, place->cache_tag,
						       place->location};
	return NULL;
}

struct sonde_error *machine_locate_uncached(struct machine *machine, struct address_space *space,
					    unsigned cpumode, u64 address, bool is_return_address,
					    u32 *location)
{
	struct location_promise place =
		find_place(machine, space, cpumode, address, is_return_address);

	TRY(settle(machine, &place));
	*location = place.location;
	return NULL;
}

struct sonde_error *machine_promise_uncached(struct machine *machine, struct address_space *space,
					     unsigned cpumode, u64 address, bool is_return_address,
					     bool is_likely_again, u32 *location)
{
	TRY_ALLOC(vec_reserve(&machine->promises, machine->promises.count + 1));

	struct location_promise *place = &machine->promises.items[machine->promises.count];

	*place = find_place(machine, space, cpumode, address, is_return_address);
	if (!is_likely_again)
		place->cache_tag = 0;
	intmap_prefetch(table_of(machine, place), place->offset);
	*location = FIRST_PROMISE + machine->promises.count++;
	return NULL;
}

struct sonde_error *machine_settle(struct machine *machine)
{
	vec_foreach(place, &machine->promises)
		TRY(settle(machine, place));
	return NULL;
}
