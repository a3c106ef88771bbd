/* From the text of a print fmt to a program. */
#pragma once

#include "tracefmt/node.h"
#include "types/btf.h"

/*
 * The program lives in the arena. `btf` is the same kernel's, or NULL. If the text is no
 * quoted format with arguments, *program is NULL. The only error is a lack of memory.
 */
MUST_USE struct sonde_error *fmt_compile(const struct trace_format *format, struct span text,
					 struct btf_types *btf, struct arena *arena,
					 const struct fmt_program **program);
