/*
 * usage: round_trip FILE STRIDE
 * For each line of every STRIDE-th function, lists the line's address as `probe -l` would, and
 * resolves that text as `probe --add` would. Prints each that misses the address, then the counts.
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/interner.h"
#include "probe/probe.h"

struct trip {
	struct probe_target *target;
	struct interner specs;
	VEC(probe_site_list) sites; /* by spec */
	size_t tried, missed;
};

static void trip_deinit(struct trip *trip)
{
	vec_foreach(sites, &trip->sites)
		vec_deinit(sites);
	vec_deinit(&trip->sites);
	interner_deinit(&trip->specs);
	probe_target_destroy(trip->target);
}

static struct sonde_error *resolve(struct trip *trip, const char *spec, probe_site_list *sites)
{
	struct probe_request request;
	CLEANUP(arena_deinit) struct arena arena = {0};

	TRY(probe_request_parse(&arena, spec, &request));
	return probe_sites_find(trip->target, &request.point, sites);
}

static struct sonde_error *check_address(struct trip *trip, u64 address)
{
	CLEANUP(out_deinit) struct out spec = {0};

	TRY(probe_describe(trip->target, address, false, NULL, &spec));
	TRY_ALLOC(out_text(&spec));

	u32 number = interner_add(&trip->specs, spec.data, spec.size);

	if (number == trip->sites.count) {
		TRY_ALLOC(vec_add(&trip->sites));
		sonde_error_free(resolve(trip, spec.data, &vec_last(&trip->sites)));
	}
	TRY_ALLOC(number != INTERNER_NONE);
	trip->tried++;
	vec_foreach(site, &trip->sites.items[number])
		if (site->address == address)
			return NULL;
	trip->missed++;
	printf("%#" PRIx64 " %s\n", address, spec.data);
	return NULL;
}

static struct sonde_error *check_function(struct trip *trip, u64 entry)
{
	AUTO_VEC probe_site_list sites = {0};
	struct dwarf_function *function;

	TRY(target_function_at(trip->target, entry, &function));
	if (function)
		TRY(add_line_sites(trip->target, function, INSTANCE_NONE, &sites));
	vec_foreach(site, &sites)
		if (site == sites.items || site->address != site[-1].address)
			TRY(check_address(trip, site->address));
	/* An address at which no line begins is listed by its offset. */
	return function ? check_address(trip, entry + 1) : NULL;
}

static struct sonde_error *check_file(const char *path, size_t stride)
{
	const struct probe_options options = {0};
	CLEANUP(trip_deinit) struct trip trip = {0};
	size_t count;

	TRY(probe_target_open_program(&options, path, &trip.target));

	const struct symbol *symbols = symbols_all(trip.target->symbols, &count);

	for (size_t i = 0; i < count; i += stride)
		if (symbols[i].kind == SYMBOL_FUNCTION && symbols[i].end - symbols[i].start > 1)
			TRY(check_function(&trip, symbols[i].start));
	printf("%zu missed of %zu\n", trip.missed, trip.tried);
	return NULL;
}

int main(int argc, char **argv)
{
	struct sonde_error *error = argc == 3 ? check_file(argv[1], strtoul(argv[2], NULL, 0))
					      : error_new("wrong arguments");
	int status = error ? EXIT_FAILURE : EXIT_SUCCESS;

	if (error)
		fprintf(stderr, "%s\n", sonde_error_message(error));
	sonde_error_free(error);
	return status;
}
