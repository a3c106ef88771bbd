/* A probe's spec, as a request, a range, a name, a path and a filter. */
#include "fuzz.h"
#include "probe/names.h"
#include "probe/spec.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	CLEANUP(arena_deinit) struct arena arena = {0};
	AUTO_FREE char *text = strndup((const char *)data, size);
	struct probe_request request;
	struct name_pattern pattern;

	sonde_error_free(probe_request_parse(&arena, text, &request));
	sonde_error_free(probe_range_parse(&arena, text, &request.point));
	sonde_error_free(name_pattern_init(&arena, text, &pattern));
	name_matches_symbol(&pattern, "_ZN3geo3Box3addEi");
	path_matches(text, "/src/../include/a.h");
	path_matches("a.h", text);
	probe_filter_accepts(text, "main");
	return 0;
}
