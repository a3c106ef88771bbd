#include "dwarf/term.h"

#include <dwarf.h>

static const struct term *make(struct arena *arena, struct term term)
{
	u64 weight = 1ULL + (term.a ? term.a->weight : 0) + (term.b ? term.b->weight : 0) +
		     (term.c ? term.c->weight : 0);

	term.weight = MIN(weight, UINT32_MAX);
	return arena_copy(arena, &term, sizeof(term));
}

const struct term *term_leaf(struct arena *arena, enum term_kind kind, u64 value)
{
	return make(arena, (struct term){kind, .value = value});
}

const struct term *term_thread_local(struct arena *arena, const struct term *offset)
{
	return offset ? make(arena, (struct term){TERM_THREAD_LOCAL, .a = offset}) : NULL;
}

const struct term *term_load(struct arena *arena, const struct term *address, unsigned size)
{
	return address ? make(arena, (struct term){TERM_LOAD, .bits = size * NBBY, .a = address})
		       : NULL;
}

const struct term *term_bits(struct arena *arena, const struct term *whole, unsigned shift,
			     unsigned bits, bool is_signed)
{
	if (!whole || bits == TERM_BITS_MAX)
		return whole;
	if (whole->kind == TERM_CONSTANT) {
		u64 raised = whole->value << (TERM_BITS_MAX - shift - bits);
		unsigned drop = TERM_BITS_MAX - bits;

		return term_leaf(arena, TERM_CONSTANT,
				 is_signed ? (u64)((s64)raised >> drop) : raised >> drop);
	}
	if (whole->kind == TERM_BITS && shift + bits <= whole->bits)
		return term_bits(arena, whole->a, whole->shift + shift, bits, is_signed);
	if (whole->kind == TERM_BITS && !whole->is_signed && !shift)
		return whole;
	return make(arena, (struct term){TERM_BITS, shift, bits, is_signed, .a = whole});
}

const struct term *term_base(const struct term *term, s64 *offset)
{
	bool is_sum = term->kind == TERM_BINARY && term->value == DW_OP_plus &&
		      term->b->kind == TERM_CONSTANT;

	*offset = is_sum ? (s64)term->b->value : 0;
	return is_sum ? term->a : term;
}

static const struct term *make_binary(struct arena *arena, u8 operation, bool is_signed,
				      const struct term *a, const struct term *b)
{
	if (!a || !b)
		return NULL;
	return make(arena, (struct term){TERM_BINARY, .is_signed = is_signed, .value = operation,
					 .a = a, .b = b});
}

const struct term *term_plus(struct arena *arena, const struct term *base, u64 offset)
{
	s64 earlier;

	if (!base)
		return NULL;
	if (base->kind == TERM_CONSTANT || base->kind == TERM_ADDRESS)
		return term_leaf(arena, base->kind, base->value + offset);
	base = term_base(base, &earlier);
	offset += earlier;
	if (!offset)
		return base;
	return make_binary(arena, DW_OP_plus, false, base, term_leaf(arena, TERM_CONSTANT, offset));
}

/* `a` under an operation with a constant, if that has a simpler form; otherwise `a` is left. */
static bool simplify(struct arena *arena, u8 operation, const struct term **a, u64 constant)
{
	bool is_shift = constant < TERM_BITS_MAX;

	if (operation == DW_OP_plus || operation == DW_OP_minus)
		*a = term_plus(arena, *a, operation == DW_OP_plus ? constant : -constant);
	else if (operation == DW_OP_and && constant && !(constant & (constant + 1)))
		*a = term_bits(arena, *a, 0, __builtin_popcountll(constant), false);
	else if ((operation == DW_OP_shr || operation == DW_OP_shra) && is_shift)
		*a = term_bits(arena, *a, constant, TERM_BITS_MAX - constant,
			       operation == DW_OP_shra);
	else if (operation == DW_OP_shl && is_shift && (*a)->kind == TERM_CONSTANT)
		*a = term_leaf(arena, TERM_CONSTANT, (*a)->value << constant);
	else
		return false;
	return true;
}

const struct term *term_binary(struct arena *arena, u8 operation, bool is_signed,
			       const struct term *a, const struct term *b)
{
	if (a && b && b->kind == TERM_CONSTANT && simplify(arena, operation, &a, b->value))
		return a;
	if (a && a->kind == TERM_CONSTANT && operation == DW_OP_plus)
		return term_plus(arena, b, a->value);
	return make_binary(arena, operation, is_signed, a, b);
}

const struct term *term_choice(struct arena *arena, const struct term *condition,
			       const struct term *if_true, const struct term *if_false)
{
	if (!condition || !if_true || !if_false)
		return NULL;
	return make(arena, (struct term){TERM_CHOICE, .a = condition, .b = if_true, .c = if_false});
}
