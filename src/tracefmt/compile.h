/* From the text of a print fmt to a program. */
#pragma once

#include "tracefmt/node.h"
#include "types/btf.h"

/*
 * The program lives in the set's arena. `btf` is the same kernel's, or NULL. If the text is no
 * quoted format with arguments, *program is NULL. The only error is a lack of memory.
 */
MUST_USE struct sonde_error *fmt_compile(const struct trace_format *format, struct span text,
					 struct type_set *types, struct btf_types *btf,
					 const struct fmt_program **program);
