/* An ELF file with DWARF: frames at its symbols, then probes on every line with every variable. */
#include "fuzz.h"
#include "probe/plan.h"

enum {
	ADDRESSES_MAX = 64
};

static void plan(struct probe_target *target, const char *text)
{
	CLEANUP(probe_plan_deinit) struct probe_plan probes = {.sites_max = ADDRESSES_MAX};
	struct probe_request request;

	sonde_error_free(probe_request_parse(&probes.arena, text, &request)
				 ?: probe_plan_add(&probes, target, &request));
}

static void visit_symbols(struct probe_target *target)
{
	CLEANUP(out_deinit) struct out out = {0};
	struct source_frames frames[ADDRESSES_MAX];
	u64 addresses[ADDRESSES_MAX];
	size_t count;
	const struct symbol *symbols = symbols_all(target->symbols, &count);

	count = MIN(count, (size_t)ADDRESSES_MAX);
	for (size_t i = 0; i < count; i++) {
		addresses[i] = symbols[i].start + (symbols[i].end - symbols[i].start) / 2;
		sonde_error_free(probe_describe(target, addresses[i], false, "f_L1", &out));
	}
	if (target->debug)
		sonde_error_free(debug_info_lookup_many(target->debug, addresses, count,
							SOURCE_NAMES_AND_LINES, 1, frames));
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static const char *const specs[] = {"* $vars",
					    "*:3 $vars",
					    "*%return $retval",
					    "work s->b s->grid[1][2]",
					    "work *r total:x8",
					    "work:4 q[0] g[1] &sink",
					    "geo::*::add w b.w",
					    "*.c:12 $params",
					    "%*"};
	const struct probe_options options = {0};
	AUTO(probe_target) struct probe_target *target = NULL;
	char path[] = "/tmp/fuzz_dwarf.XXXXXX";
	AUTO_CLOSE int fd = mkstemp(path);

	setenv("SONDE_THREADS", "1", true);
	unsetenv("HOME");
	unsetenv("XDG_CACHE_HOME");

	if (write(fd, data, size) != (ssize_t)size)
		abort();
	sonde_error_free(probe_target_open_program(&options, path, &target));
	unlink(path);
	if (!target)
		return 0;
	visit_symbols(target);
	for (size_t i = 0; i < ARRAY_LEN(specs); i++)
		plan(target, specs[i]);
	return 0;
}
