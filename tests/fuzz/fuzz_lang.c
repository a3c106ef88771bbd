/* A script, through the compiler and the BPF back end. The first byte chooses the conditions. */
#include "bpf/bpf.h"
#include "fuzz.h"
#include "lang/lang.h"
#include "tracefmt/format.h"

static const char format_text[] =
	"name: event\nID: 1\nformat:\n"
	"\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"
	"\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;\n"
	"\tfield:const char ** argv;\toffset:24;\tsize:8;\tsigned:0;\n"
	"\tfield:__data_loc char[] name;\toffset:32;\tsize:4;\tsigned:0;\n"
	"\tfield:__rel_loc u32[] list;\toffset:36;\tsize:4;\tsigned:0;\n"
	"\tfield:struct pair pair;\toffset:40;\tsize:12;\tsigned:0;\n"
	"\tfield:short rest[];\toffset:52;\tsize:0;\tsigned:1;\n";

/* Every probe has two sites. A USDT probe's target serves as its arguments. */
static struct sonde_error *find_sites(UNUSED void *context, const struct probe_spec *spec,
				      struct arena *arena, struct site_list *sites)
{
	struct site site = {
		.name = spec->text, .function = spec->name, .usdt_arguments = spec->target};

	if (spec->name && !strcmp(spec->name, "missing"))
		return error_new("no such probe");
	if (spec->kind == PROBE_TRACEPOINT) {
		struct trace_format *format = arena_new(arena, struct trace_format);

		TRY_ALLOC(format);
		TRY(trace_format_parse(arena, HOST_TRACE_ABI, spec->target, span_of(format_text),
				       format));
		site.format = format;
	}
	TRY_ALLOC(vec_push(sites, site));
	TRY_ALLOC(vec_push(sites, site));
	return NULL;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static const char *const parameters[] = {"12", "text"};
	AUTO(program) struct program *program = NULL;
	AUTO(bpf_image) struct bpf_image *image = NULL;

	if (!size)
		return 0;

	bool is_recent = !(data[0] & 2);
	struct lang_options options = {
		.dialect = data[0] & 1 ? DIALECT_PLY : DIALECT_TRACE,
		.arch = data[0] & 4 ? ARCH_ARM : ARCH_X86_64,
		.parameters = parameters,
		.parameter_count = ARRAY_LEN(parameters),
		.has_command = true,
		.allows_unsafe = true,
		.tells_sites_apart = is_recent,
	};
	struct bpf_target target = {
		.cpu_count = 2,
		.ring_size = is_recent ? 1 << 16 : 0,
		.has_atomic_add = is_recent,
		.has_atomic_fetch = is_recent,
		.has_callbacks = is_recent,
		.has_percpu_lookup = is_recent,
	};
	struct sonde_error *error =
		lang_compile("fuzz", (struct span){(const char *)data + 1, size - 1}, &options,
			     &(struct lang_host){.find_sites = find_sites}, &program);

	sonde_error_free(error ?: bpf_translate(program, &target, &image));
	return 0;
}
