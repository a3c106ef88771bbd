#include "record/task_layout.h"

#include "base/text.h"
#include "kernel/ebpf.h"

enum {
	MEMBER_NAME_MAX = 64
};

struct sonde_error *kernel_offset_of(struct btf_types *btf, const char *structure, const char *path,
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

void emit_kernel_read(struct emitter *emitter, unsigned size, u8 to, u8 from, s32 offset)
{
	emit_address(emitter, BPF_REG_3, from, offset);
	emit_address(emitter, BPF_REG_1, BPF_REG_10, KERNEL_READ_SLOT);
	emit_constant(emitter, BPF_REG_2, size);
	emit_call(emitter, BPF_FUNC_probe_read_kernel);
	emit_load(emitter, size, to, BPF_REG_10, KERNEL_READ_SLOT);
}

struct sonde_error *load_emitted(struct emitter *emitter, const char *name, enum bpf_prog_type type,
				 int *fd)
{
	TRY(emit_finish(emitter));
	return ebpf_program_load(&(struct ebpf_program){.name = name,
							.type = type,
							.instructions = emitter->code.items,
							.count = emitter->code.count},
				 NULL, fd);
}
