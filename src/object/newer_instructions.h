/*
 * Instructions that Capstone 4 lacks or misreads, but that profiles are full of: the C library's
 * string functions are AVX-512, and arm64 locks are LSE atomics. Private.
 */
#pragma once

#include "base/out.h"
#include "object/disassembler.h"

/* Both are empty before an instruction is read. */
struct instruction_text {
	struct out mnemonic, operands;
};

/* Each takes the bytes of exactly one instruction, and gives false if it does not know that. */
bool read_avx512(struct bytes code, enum assembly_syntax syntax, struct instruction_text *text);
bool read_newer_arm64(u32 word, struct instruction_text *text);

/*
 * Whether it is AVX-512 of a kind that Capstone 4 may get wrong. That shows an index register as a
 * vector, and ymm as xmm.
 */
bool is_misread_avx512(struct bytes code);

static inline u32 bits_at(u32 word, unsigned lowest, unsigned count)
{
	return word >> lowest & ((1U << count) - 1);
}
