/* Builds, completes and describes every named type of a BTF file. */
#include "fuzz.h"
#include "types/btf.h"

static void examine(const struct type *type)
{
	struct type_member member;

	if (!type)
		return;
	type_name(type);
	type_alignment(type);
	type_enumerator_name(type, 1);
	sonde_error_free(type_find_member(type, "a", &member));
}

static struct sonde_error *visit(void *context, UNUSED const char *module, const char *name)
{
	static const enum type_kind kinds[] = {TYPE_STRUCT, TYPE_UNION, TYPE_ENUM, TYPE_TYPEDEF};
	struct btf_function function;
	const struct type *type;
	s64 value;

	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		TRY(btf_find_type(context, kinds[i], name, &type));
		examine(type);
	}
	TRY(btf_find_enumerator(context, name, &type, &value));
	TRY(btf_find_function(context, NULL, name, &function));
	examine(function.type);
	return btf_find_raw_tracepoint(context, name, &function);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	AUTO(btf_types) struct btf_types *btf = btf_types_create_from((struct bytes){data, size});

	for (int listing = 0; btf && listing <= BTF_LIST_ENUMERATORS; listing++)
		sonde_error_free(btf_list(btf, listing, visit, btf));
	return 0;
}
