/*
 * machine: the threads and mappings of a recorded or running system, as they change over time.
 *
 *   machine.h   takes records in time order, and turns an address into a location
 *   stack.h     a sample's call stack, as locations
 *   names.h     a location's symbol, inlined frames and source line
 *   session.h   a recording being read into a machine
 *   filter.h    the user's choice of samples
 *
 * A location is a place in a dso, whichever process it was mapped in and wherever. Each has a small
 * number, so stacks are arrays of numbers, and all slow work is done once for each location.
 */
#pragma once

#include "machine/dso.h"
#include "machine/preload.h"
#include "machine/tasks.h"
#include "unwind/walk.h"

struct machine_options {
	struct binary_search search; /* with the sink for warnings */
	u64 recorded_at_ns;	     /* or 0; see struct binary_query */
	bool keeps_names_mangled;
	bool merges_unmapped; /* one location stands for all the addresses where nothing is mapped
			       */
	enum preload_depth preload;
};

struct location {
	struct dso *dso; /* NULL if nothing was mapped there */
	u64 offset;	 /* in the dso; with none, the address */
	u8 cpumode;	 /* PERF_RECORD_MISC_KERNEL and so on */
	/* Then it belongs to the call before it, which may be the last instruction of a function.
	 */
	bool is_return_address;
	bool is_named_by_call;		/* see names.h */
	u8 known;			/* how much of names.h has been looked up */
	u32 function;			/* see names.h */
	u64 symbol_offset;		/* see names.h */
	struct source_frames source;	/* see names.h */
	const struct unwind_rule *rule; /* NULL until a walk needs it */
};

struct location_cache_entry {
	u64 address;
	u64 tag; /* the space's version, and whether it is a return address */
	u32 location;
};

enum {
	LOCATION_CACHE_SIZE = 1 << 14
};

struct machine {
	struct machine_options options;
	struct tasks tasks;
	struct address_space kernel_space;
	struct dso_context dso_context;
	VEC(struct dso *) dsos;
	VEC(struct location) locations;
	struct intmap cgroups; /* id -> path */

	/* Private to the folder. */
	struct interner dso_keys;				   /* numbered as dsos is */
	struct intmap unmapped[PERF_RECORD_MISC_CPUMODE_MASK + 1]; /* address -> location + 1 */
	struct name_table *functions;
	struct preloader preloader;
	struct arena arena;
	struct location_cache_entry cache[LOCATION_CACHE_SIZE];
};

/* The recording gives the architecture and build ids. It must outlive the machine. */
MUST_USE struct sonde_error *machine_create(const struct recording *recording,
					    const struct machine_options *options,
					    struct machine **machine);
void machine_destroy(struct machine *machine);
DEFINE_AUTO(machine)

/* Takes in what a record says about threads and mappings. Other records are ignored. */
MUST_USE struct sonde_error *machine_apply(struct machine *machine, const struct record *record);

/* The thread that a sample was taken in. Call it once for each sample, in time order. */
MUST_USE struct sonde_error *
machine_sample_thread(struct machine *machine, const struct sample *sample, struct thread **thread);

MUST_USE struct sonde_error *machine_locate_uncached(struct machine *machine,
						     const struct address_space *space,
						     unsigned cpumode, u64 address,
						     bool is_return_address, u32 *location);

/* The number of the location at an address, as things are mapped now. */
static inline MUST_USE struct sonde_error *machine_locate(struct machine *machine,
							  const struct thread *thread,
							  unsigned cpumode, u64 address,
							  bool is_return_address, u32 *location)
{
	if (unlikely(cpumode != PERF_RECORD_MISC_USER && cpumode != PERF_RECORD_MISC_KERNEL))
		return machine_locate_uncached(machine, NULL, cpumode, address, false, location);

	const struct address_space *space =
		cpumode == PERF_RECORD_MISC_USER ? &thread->process->space : &machine->kernel_space;
	u64 tag = space->version << 1 | is_return_address;
	struct location_cache_entry *entry =
		&machine->cache[hash_u64(address + tag) % LOCATION_CACHE_SIZE];

	if (unlikely(entry->address != address || entry->tag != tag)) {
		TRY(machine_locate_uncached(machine, space, cpumode, address, is_return_address,
					    &entry->location));
		entry->address = address;
		entry->tag = tag;
	}
	*location = entry->location;
	return NULL;
}

/* Valid until the next location is made. */
static inline struct location *machine_location(const struct machine *machine, u32 location)
{
	return &machine->locations.items[location];
}

/* The recording's; this machine's if a cut recording has lost its own. */
static inline enum arch machine_arch(const struct machine *machine)
{
	return machine->dso_context.recording->arch ?: HOST_ARCH;
}
