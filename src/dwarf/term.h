/*
 * A 64-bit computation over the registers and memory of a stopped program. DWARF's stack programs
 * become terms, and so do the steps of `a->b.c[2]`; a back end then turns a term into whatever can
 * fetch it.
 *
 * The constructors simplify, so that a value that needs only loads and offsets has that shape. They
 * give NULL when memory runs out, and for a NULL operand, so that calls can be nested.
 */
#pragma once

#include "base/arena.h"

enum term_kind {
	TERM_CONSTANT,	   /* `value` */
	TERM_REGISTER,	   /* the one whose DWARF number is `value` */
	TERM_ADDRESS,	   /* where link-time address `value` is at run time */
	TERM_THREAD_LOCAL, /* the address at offset `a` in this thread's block for the binary */
	TERM_LOAD,	   /* `bits` bits at address `a`, zero-extended */
	TERM_BITS,	   /* `bits` bits of `a` from bit `shift`, extended as `is_signed` says */
	TERM_BINARY,	   /* `a` and `b` under the DW_OP_* in `value`; signed if `is_signed` */
	TERM_CHOICE,	   /* `a` ? `b` : `c` */
};

enum {
	TERM_BITS_MAX = 64
};

struct term {
	enum term_kind kind;
	u8 shift, bits;
	bool is_signed;
	u32 weight; /* the terms in it, counting a shared one each time; saturates */
	u64 value;
	const struct term *a, *b, *c;
};

/* A constant, a register or an address. */
const struct term *term_leaf(struct arena *arena, enum term_kind kind, u64 value);
const struct term *term_thread_local(struct arena *arena, const struct term *offset);
const struct term *term_load(struct arena *arena, const struct term *address, unsigned size);
const struct term *term_bits(struct arena *arena, const struct term *whole, unsigned shift,
			     unsigned bits, bool is_signed);
const struct term *term_binary(struct arena *arena, u8 operation, bool is_signed,
			       const struct term *a, const struct term *b);
const struct term *term_plus(struct arena *arena, const struct term *base, u64 offset);
const struct term *term_choice(struct arena *arena, const struct term *condition,
			       const struct term *if_true, const struct term *if_false);

/* What is left of a term without the constant that is added to it. */
const struct term *term_base(const struct term *term, s64 *offset);
