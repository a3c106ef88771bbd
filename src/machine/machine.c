#include "machine/machine.h"

#include "machine/mmap.h"
#include "machine/names.h"

struct sonde_error *machine_create(const struct recording *recording,
				   const struct machine_options *options, struct machine **created)
{
	AUTO(machine) struct machine *machine = calloc(1, sizeof(*machine));

	TRY_ALLOC(machine);
	machine->options = *options;
	machine->dso_context =
		(struct dso_context){.recording = recording, .search = options->search};
	machine->preloader.depth = options->preload;
	tasks_note_change(&machine->tasks, &machine->kernel_space);
	TRY(name_table_create(&machine->functions));
	*created = TAKE(machine);
	return NULL;
}

void machine_destroy(struct machine *machine)
{
	if (!machine)
		return;
	preloader_deinit(&machine->preloader);
	tasks_deinit(&machine->tasks);
	maps_deinit(&machine->kernel_space.maps);
	vec_foreach(dso, &machine->dsos)
		dso_deinit(*dso);
	vec_deinit(&machine->dsos);
	vec_deinit(&machine->locations);
	intmap_deinit(&machine->cgroups);
	interner_deinit(&machine->dso_keys);
	for (size_t i = 0; i < ARRAY_LEN(machine->unmapped); i++)
		intmap_deinit(&machine->unmapped[i]);
	name_table_destroy(machine->functions);
	arena_deinit(&machine->arena);
	free(machine);
}

static struct sonde_error *apply_cgroup(struct machine *machine, const struct record *record)
{
	struct cursor body = record_body(record);
	u64 id = cursor_u64(&body);
	const char *path = arena_strdup(&machine->arena, cursor_string(&body));

	TRY_ALLOC(path && intmap_put_pointer(&machine->cgroups, id, path));
	return NULL;
}

struct sonde_error *machine_apply(struct machine *machine, const struct record *record)
{
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return machine_apply_mmap(machine, record);
	case PERF_RECORD_KSYMBOL:
		return machine_apply_ksymbol(machine, record);
	case PERF_RECORD_COMM:
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return tasks_apply(&machine->tasks, record);
	case PERF_RECORD_CGROUP:
		return apply_cgroup(machine, record);
	default:
		return NULL;
	}
}

struct sonde_error *machine_sample_thread(struct machine *machine, const struct sample *sample,
					  struct thread **thread)
{
	TRY(tasks_thread(&machine->tasks, sample->pid, sample->tid, thread));

	struct address_space *space = &(*thread)->process->space;

	/* The new program has begun to run. */
	if (unlikely(space->before_exec.root) && sample_cpumode(sample) == PERF_RECORD_MISC_USER &&
	    maps_find(&space->maps, sample->ip)) {
		maps_deinit(&space->before_exec);
		tasks_note_change(&machine->tasks, space);
	}
	return NULL;
}

struct sonde_error *machine_locate_uncached(struct machine *machine,
					    const struct address_space *space, unsigned cpumode,
					    u64 address, bool is_return_address, u32 *location)
{
	u64 inside = address - is_return_address;
	const struct mapping *mapping =
		space ? maps_find(&space->maps, inside) ?: maps_find(&space->before_exec, inside)
		      : NULL;
	struct dso *dso = mapping ? mapping->dso : NULL;
	struct intmap *known =
		dso ? &dso->locations[is_return_address] : &machine->unmapped[cpumode];
	u64 offset = mapping				? address - mapping->start + mapping->offset
		     : machine->options.merges_unmapped ? 0
							: address;
	u64 number_plus_one = intmap_get(known, offset);

	if (!number_plus_one) {
		struct location made = {dso, offset, cpumode, dso && is_return_address,
					.function = NO_FUNCTION};

		if (dso && !dso->locations[0].count && !dso->locations[1].count)
			preloader_add(&machine->preloader, dso);
		if (machine->locations.count == INT32_MAX)
			return error_new("more than the limit of %d distinct addresses", INT32_MAX);
		TRY_ALLOC(vec_push(&machine->locations, made));
		number_plus_one = machine->locations.count;
		TRY_ALLOC(intmap_put(known, offset, number_plus_one));
	}
	*location = number_plus_one - 1;
	return NULL;
}
