/* Compiling leaves a program scattered among far more nodes and types that it does not need. */
#pragma once

#include "tracefmt/node.h"

/* A copy in one piece of the arena, so that printing touches little memory. NULL without memory. */
MUST_USE const struct fmt_program *fmt_pack(struct arena *arena, const struct fmt_program *program);
