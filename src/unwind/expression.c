#include "unwind/expression.h"

enum operation {
	OP_DEREFERENCE = 0x06,
	OP_CONSTANT_U8 = 0x08, /* then s8, u16, s16 and so on */
	OP_CONSTANT_S64 = 0x0f,
	OP_CONSTANT_ULEB,
	OP_CONSTANT_SLEB,
	OP_DUPLICATE,
	OP_DROP,
	OP_OVER,
	OP_PICK,
	OP_SWAP,
	OP_ROTATE,
	OP_ABSOLUTE = 0x19,
	OP_AND,
	OP_DIVIDE,
	OP_MINUS,
	OP_MODULO,
	OP_MULTIPLY,
	OP_NEGATE,
	OP_NOT,
	OP_OR,
	OP_PLUS,
	OP_PLUS_CONSTANT,
	OP_SHIFT_LEFT,
	OP_SHIFT_RIGHT,
	OP_SHIFT_RIGHT_SIGNED,
	OP_XOR,
	OP_BRANCH,
	OP_EQUAL,
	OP_GREATER_OR_EQUAL,
	OP_GREATER,
	OP_LESS_OR_EQUAL,
	OP_LESS,
	OP_NOT_EQUAL,
	OP_SKIP,
	OP_LITERAL_0,
	OP_LITERAL_31 = 0x4f,
	OP_REGISTER_0_PLUS = 0x70,
	OP_REGISTER_31_PLUS = 0x8f,
	OP_REGISTER_PLUS = 0x92,
	OP_DEREFERENCE_SIZE = 0x94,
	OP_NOP = 0x96,
};

enum {
	MAX_DEPTH = 64,
	MAX_STEPS = 1000
};

/* Any fault fails `code`, which ends the run. */
struct evaluator {
	const struct evaluation_context *context;
	struct cursor code;
	u64 stack[MAX_DEPTH];
	size_t depth;
	bool is_past_copy;
};

static s64 sign_extend(u64 value, unsigned size)
{
	unsigned unused_bits = 64 - 8 * size;

	return (s64)(value << unused_bits) >> unused_bits;
}

static void push(struct evaluator *state, u64 value)
{
	if (state->depth == MAX_DEPTH)
		cursor_fail(&state->code);
	else
		state->stack[state->depth++] = state->context->word_size == 4 ? (u32)value : value;
}

static u64 peek(struct evaluator *state, size_t below_top)
{
	if (below_top < state->depth)
		return state->stack[state->depth - 1 - below_top];
	cursor_fail(&state->code);
	return 0;
}

static u64 pop(struct evaluator *state)
{
	u64 value = peek(state, 0);

	state->depth -= state->depth > 0;
	return value;
}

/* Moves the top of the stack below the `count` entries under it. */
static void bury_top(struct evaluator *state, size_t count)
{
	u64 top = peek(state, 0);

	peek(state, count);
	if (state->code.failed)
		return;

	u64 *lowest = &state->stack[state->depth - 1 - count];

	memmove(lowest + 1, lowest, count * sizeof(*lowest));
	*lowest = top;
}

static void dereference(struct evaluator *state, unsigned size)
{
	u64 address = pop(state), value = 0;

	if (!stack_copy_read(state->context->stack, address, size, &value)) {
		state->is_past_copy = !state->code.failed;
		cursor_fail(&state->code);
	}
	push(state, value);
}

static void push_register_plus_offset(struct evaluator *state, u64 number)
{
	const struct register_file *registers = state->context->registers;

	if (register_is_known(registers, number))
		push(state, registers->values[number] + cursor_sleb(&state->code));
	else
		cursor_fail(&state->code);
}

static void jump_if(struct evaluator *state, bool condition)
{
	s16 distance = (s16)cursor_u16(&state->code);

	if (condition)
		cursor_seek(&state->code, (u64)cursor_offset(&state->code) + distance);
}

static u64 combine(struct evaluator *state, enum operation operation)
{
	unsigned word_size = state->context->word_size;
	u64 b = pop(state), a = pop(state);
	s64 signed_a = sign_extend(a, word_size), signed_b = sign_extend(b, word_size);

	switch (operation) {
	case OP_AND:
		return a & b;
	case OP_OR:
		return a | b;
	case OP_XOR:
		return a ^ b;
	case OP_PLUS:
		return a + b;
	case OP_MINUS:
		return a - b;
	case OP_MULTIPLY:
		return a * b;
	case OP_DIVIDE:
		if (!signed_b)
			break;
		return signed_b == -1 ? -a : (u64)(signed_a / signed_b);
	case OP_MODULO:
		if (!b)
			break;
		return a % b;
	case OP_SHIFT_LEFT:
		return b < 64 ? a << b : 0;
	case OP_SHIFT_RIGHT:
		return b < 64 ? a >> b : 0;
	case OP_SHIFT_RIGHT_SIGNED:
		return signed_a >> MIN(b, 63U);
	case OP_EQUAL:
		return a == b;
	case OP_NOT_EQUAL:
		return a != b;
	case OP_LESS:
		return signed_a < signed_b;
	case OP_LESS_OR_EQUAL:
		return signed_a <= signed_b;
	case OP_GREATER:
		return signed_a > signed_b;
	case OP_GREATER_OR_EQUAL:
		return signed_a >= signed_b;
	default:
		break;
	}
	cursor_fail(&state->code);
	return 0;
}

static void push_constant(struct evaluator *state, enum operation operation)
{
	unsigned variant = operation - OP_CONSTANT_U8, size = 1 << variant / 2;
	u64 value = cursor_uint(&state->code, size);

	push(state, variant % 2 ? (u64)sign_extend(value, size) : value);
}

static void run_operation(struct evaluator *state)
{
	struct cursor *code = &state->code;
	unsigned word_size = state->context->word_size, operation = cursor_u8(code);

	switch (operation) {
	case OP_NOP:
		break;
	case OP_LITERAL_0 ... OP_LITERAL_31:
		push(state, operation - OP_LITERAL_0);
		break;
	case OP_CONSTANT_U8 ... OP_CONSTANT_S64:
		push_constant(state, operation);
		break;
	case OP_CONSTANT_ULEB:
		push(state, cursor_uleb(code));
		break;
	case OP_CONSTANT_SLEB:
		push(state, cursor_sleb(code));
		break;
	case OP_REGISTER_0_PLUS ... OP_REGISTER_31_PLUS:
		push_register_plus_offset(state, operation - OP_REGISTER_0_PLUS);
		break;
	case OP_REGISTER_PLUS:
		push_register_plus_offset(state, cursor_uleb(code));
		break;
	case OP_DEREFERENCE:
		dereference(state, word_size);
		break;
	case OP_DEREFERENCE_SIZE:
		dereference(state, cursor_u8(code));
		break;
	case OP_DUPLICATE:
		push(state, peek(state, 0));
		break;
	case OP_OVER:
		push(state, peek(state, 1));
		break;
	case OP_PICK:
		push(state, peek(state, cursor_u8(code)));
		break;
	case OP_DROP:
		pop(state);
		break;
	case OP_SWAP:
		bury_top(state, 1);
		break;
	case OP_ROTATE:
		bury_top(state, 2);
		break;
	case OP_ABSOLUTE:
		if (sign_extend(peek(state, 0), word_size) < 0)
			push(state, -pop(state));
		break;
	case OP_NEGATE:
		push(state, -pop(state));
		break;
	case OP_NOT:
		push(state, ~pop(state));
		break;
	case OP_PLUS_CONSTANT:
		push(state, pop(state) + cursor_uleb(code));
		break;
	case OP_SKIP:
		jump_if(state, true);
		break;
	case OP_BRANCH:
		jump_if(state, pop(state));
		break;
	default:
		push(state, combine(state, operation));
	}
}

enum evaluation cfi_evaluate(const struct evaluation_context *context, const struct cfi_rule *rule,
			     const u64 *cfa, u64 *result)
{
	struct evaluator state = {
		.context = context,
		.code = cursor_over(rule->expression, rule->expression_size,
				    context->stack->swapped),
	};

	if (cfa)
		push(&state, *cfa);
	for (int steps = 0; cursor_left(&state.code); steps++) {
		if (steps == MAX_STEPS)
			return EVALUATION_FAILED;
		run_operation(&state);
	}
	*result = pop(&state);
	return !state.code.failed   ? EVALUATED
	       : state.is_past_copy ? EVALUATION_PAST_COPY
				    : EVALUATION_FAILED;
}
