/* Where this kernel keeps what our BPF programs read, as its BTF says. */
#pragma once

#include "bpf/emit.h"
#include "types/btf.h"

/* The offset of a member, by a path such as "thread.fsbase". */
MUST_USE struct sonde_error *kernel_offset_of(struct btf_types *btf, const char *structure,
					      const char *path, s32 *offset);

/* Reads `size` bytes of kernel memory at from + offset into `to`. 0 if that fails. Uses r0 to r5.
 */
void emit_kernel_read(struct emitter *emitter, unsigned size, u8 to, u8 from, s32 offset);

/* The stack slot that emit_kernel_read() uses. Programs keep their own below it. */
enum {
	KERNEL_READ_SLOT = -8
};

/* Finishes and loads a program, and says why the verifier refused it. */
MUST_USE struct sonde_error *load_emitted(struct emitter *emitter, const char *name,
					  enum bpf_prog_type type, int *fd);
