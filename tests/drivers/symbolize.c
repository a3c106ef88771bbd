/*
 * usage: symbolize FILE many|single|names <ADDRESSES
 * Prints the frames at each hexadecimal address, in the form of `llvm-symbolizer --no-demangle`.
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/vec.h"
#include "base/workers.h"
#include "dwarf/dwarf.h"

static void print_warning(UNUSED void *context, const char *message)
{
	fprintf(stderr, "%s\n", message);
}

static void print_frames(struct source_frames found)
{
	for (const struct source_frame *frame = found.frames; found.count--; frame++)
		printf("%s\n%s:%" PRIu32 "\n", frame->linkage_name ?: frame->name ?: "??",
		       frame->file ?: "??", frame->line);
	puts(".");
}

static struct sonde_error *symbolize(const char *path, const char *mode)
{
	const struct warning_sink warnings = {print_warning, NULL};
	const struct binary_search search = {.warnings = &warnings};
	enum source_detail detail = strcmp(mode, "names") ? SOURCE_NAMES_AND_LINES : SOURCE_NAMES;
	AUTO(binary) struct binary *binary = NULL;
	AUTO(debug_info) struct debug_info *info = NULL;
	AUTO_VEC VEC(u64) addresses = {0};
	AUTO_VEC VEC(struct source_frames) results = {0};

	for (u64 address; scanf("%" SCNx64, &address) == 1;)
		TRY_ALLOC(vec_push(&addresses, address) && vec_add(&results));
	TRY(binary_open(&search, path, &binary));
	TRY(debug_info_open(binary, &warnings, &info));
	if (!info)
		return error_new("no DWARF");
	if (strcmp(mode, "single") != 0)
		TRY(debug_info_lookup_many(info, addresses.items, addresses.count, detail,
					   workers_available(), results.items));
	for (size_t i = 0; i < addresses.count; i++) {
		if (!strcmp(mode, "single"))
			TRY(debug_info_lookup(info, addresses.items[i], detail, &results.items[i]));
		print_frames(results.items[i]);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	struct sonde_error *error =
		argc == 3 ? symbolize(argv[1], argv[2]) : error_new("wrong arguments");
	int status = error ? EXIT_FAILURE : EXIT_SUCCESS;

	if (error)
		print_warning(NULL, sonde_error_message(error));
	sonde_error_free(error);
	return status;
}
