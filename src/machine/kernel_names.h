/* Where the names of a kernel and its modules come from, and how KASLR is undone. Private. */
#pragma once

#include "machine/dso.h"

MUST_USE struct sonde_error *kernel_load_kallsyms(const struct dso *kernel,
						  struct symbols **symbols, u64 *shift);

/* The vmlinux of a kernel, or the .ko of a module. */
MUST_USE struct sonde_error *kernel_find_binary(const struct dso *dso, struct binary **binary,
						u64 *shift);

/* The kernel's kallsyms, if they show the module where it was when recorded; or NULL. */
const struct symbols *kernel_kallsyms_for_module(const struct dso *module);

/* Whether a symbol from kallsyms is of that kernel or module. */
bool kernel_symbol_belongs(const struct dso *dso, const struct symbol *symbol);

/*
 * 32-bit ARM's entry code has functions return to labels of its choice, such as ret_fast_syscall
 * and __sys_trace_return. No call comes before those.
 */
static inline bool is_arm_return_label(const struct symbol *symbol)
{
	return strstr(symbol->name, "ret_") || strstr(symbol->name, "_return") ||
	       strstr(symbol->name, "kretprobe");
}
