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
