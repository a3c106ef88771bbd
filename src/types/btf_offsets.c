/* Where the kernel keeps the members that BPF programs of our own read. */
#include "types/btf.h"

#include <limits.h>

#include "base/text.h"

enum {
	MEMBER_NAME_MAX = 64
};

static struct sonde_error *offset_of(struct btf_types *btf, const char *structure, const char *path,
				     s32 *offset)
{
	const struct type *type;

	TRY(btf_find_type(btf, TYPE_STRUCT, structure, &type));
	if (!type)
		return error_new("the kernel's BTF has no struct %s", structure);
	*offset = 0;
	for (struct span rest = span_of(path), step; span_next(&rest, '.', &step);) {
		char name[MEMBER_NAME_MAX] = "";
		struct type_member member;

		memcpy(name, step.text, MIN(step.length, sizeof(name) - 1));
		TRY(type_find_member(type, name, &member));
		*offset += member.bit_offset / CHAR_BIT;
		type = type_resolve(member.type);
	}
	return NULL;
}

struct sonde_error *btf_find_offsets(struct btf_types *btf, const struct btf_offset *members,
				     size_t count)
{
	for (size_t i = 0; i < count; i++)
		TRY(offset_of(btf, members[i].structure, members[i].path, members[i].offset));
	return NULL;
}
