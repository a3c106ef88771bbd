#include "lang/operator.h"

static u64 divide(enum binary_operator op, bool is_signed, u64 left, u64 right)
{
	if (!right)
		return 0;
	if (!is_signed)
		return op == OP_DIVIDE ? left / right : left % right;
	/* The least s64 divided by -1 would trap. */
	if ((s64)right == -1)
		return op == OP_DIVIDE ? -left : 0;
	return op == OP_DIVIDE ? (s64)left / (s64)right : (s64)left % (s64)right;
}

u64 operator_apply(enum binary_operator op, bool is_signed, u64 left, u64 right)
{
	int order = is_signed ? COMPARE((s64)left, (s64)right) : COMPARE(left, right);

	switch (op) {
	case OP_ADD:
		return left + right;
	case OP_SUBTRACT:
		return left - right;
	case OP_MULTIPLY:
		return left * right;
	case OP_DIVIDE:
	case OP_REMAINDER:
		return divide(op, is_signed, left, right);
	case OP_BIT_AND:
		return left & right;
	case OP_BIT_OR:
		return left | right;
	case OP_BIT_XOR:
		return left ^ right;
	case OP_SHIFT_LEFT:
		return left << right % 64;
	case OP_SHIFT_RIGHT:
		return is_signed ? (u64)((s64)left >> right % 64) : left >> right % 64;
	case OP_EQUAL:
		return !order;
	case OP_NOT_EQUAL:
		return order != 0;
	case OP_LESS:
		return order < 0;
	case OP_LESS_EQUAL:
		return order <= 0;
	case OP_GREATER:
		return order > 0;
	case OP_GREATER_EQUAL:
		return order >= 0;
	case OP_AND:
		return left && right;
	case OP_OR:
		return left || right;
	case OP_XOR:
		return !left != !right;
	}
	return 0;
}
