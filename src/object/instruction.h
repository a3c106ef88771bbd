/* Where instructions start, which is where a breakpoint can safely go. */
#pragma once

#include "object/object.h"

/* The length of the x86-64 instruction that starts these bytes; 0 if it is unknown or cut short. */
size_t x86_64_instruction_length(struct bytes code);

/* The same for any architecture whose lengths are known. */
size_t instruction_length(enum arch arch, struct bytes code);

/* Whether reading on from the instruction at `from` arrives at `address`. False if unknown. */
bool is_instruction_start(const struct object *object, u64 from, u64 address);

/* Whether it has x86's LOCK prefix. A uprobe cannot step over such an instruction. */
bool is_locked_instruction(const struct object *object, u64 address);
