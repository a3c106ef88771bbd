/* Recognises direct jumps, on x86 and arm64. */
#pragma once

#include "object/object.h"

/* Whether the bytes at `from` read as a jump to `to`. On x86 no instruction need start there. */
bool reads_as_jump(const struct object *code, u64 from, u64 to);

/* Whether code from `start` to `end` jumps back to its own first instruction. False if unknown. */
bool jumps_back_to_start(const struct object *code, u64 start, u64 end);
