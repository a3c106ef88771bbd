/*
 * The arguments of a USDT probe. Its note gives each as SIZE@OPERAND, where a negative size means
 * signed and the operand is in the assembler's syntax:
 *
 *   x86     $5   %edi   -8(%rbp)   16(%rax,%rcx,8)
 *   arm     5 or #5   x0   [sp, 12]   [x0, x1]
 *   riscv   5   a0   -8(s0)
 */
#include <ctype.h>

#include "lang/checker.h"
#include "object/sdt.h"

struct operand_reader {
	struct checker *checker;
	struct source_range range;
	struct span rest;
	bool failed;
};

static bool find_argument(const char *arguments, u32 number, struct span *found)
{
	for (struct span rest = span_of(arguments); sdt_next_operand(&rest, found); number--)
		if (!number)
			return true;
	return false;
}

static bool skip(struct operand_reader *reader, char character)
{
	reader->rest = span_trim(reader->rest);
	if (!reader->rest.length || reader->rest.text[0] != character)
		return false;
	reader->rest = (struct span){reader->rest.text + 1, reader->rest.length - 1};
	return true;
}

/* term = ["$" | "#"] NUMBER | ["%"] REGISTER */
static const struct expr *read_term(struct operand_reader *reader)
{
	struct checker *checker = reader->checker;
	u64 value;

	if (!skip(reader, '$') && !skip(reader, '#'))
		skip(reader, '%');

	struct span word = {reader->rest.text, 0};

	while (word.length < reader->rest.length &&
	       (isalnum((u8)word.text[word.length]) || (!word.length && word.text[0] == '-')))
		word.length++;
	reader->rest = (struct span){word.text + word.length, reader->rest.length - word.length};
	if (parse_integer(word, &value))
		return ir_constant(checker, reader->range, u64_type(), value);
	/* An operand relative to rip names a symbol, and not an offset from the probe. */
	reader->failed |= !word.length || span_is(word, "rip");
	return ir_convert(
		checker,
		check_register(checker, reader->range, compiler_string(checker->compiler, word)),
		u64_type());
}

/* sum = [term] ["," term ["," scale]] CLOSE */
static const struct expr *read_sum(struct operand_reader *reader, char close)
{
	struct checker *checker = reader->checker;
	bool has_base = !reader->rest.length || reader->rest.text[0] != ',';
	const struct expr *sum =
		has_base ? read_term(reader) : ir_constant(checker, reader->range, u64_type(), 0);

	if (skip(reader, ',')) {
		const struct expr *index = read_term(reader);

		if (skip(reader, ',')) {
			const struct expr *scale = read_term(reader);

			reader->failed |= scale->kind != EXPR_CONSTANT;
			index = ir_binary(checker, OP_MULTIPLY, u64_type(), index, scale);
		}
		sum = ir_binary(checker, OP_ADD, u64_type(), sum, index);
	}
	reader->failed |= !skip(reader, close);
	return sum;
}

static const struct expr *read_operand(struct operand_reader *reader, const struct type *type)
{
	struct checker *checker = reader->checker;
	struct place place = {.space = SPACE_USER};

	if (skip(reader, '[')) {
		place.address = read_sum(reader, ']');
	} else if (skip(reader, '(')) {
		place.address = read_sum(reader, ')');
	} else {
		const struct expr *term = read_term(reader);

		if (!skip(reader, '('))
			return ir_convert(checker, term, scalar_type(checker, reader->range, type));
		reader->failed |= term->kind != EXPR_CONSTANT;
		place.address = ir_binary_with(checker, OP_ADD, read_sum(reader, ')'), term->value);
	}
	return ir_load(checker, reader->range, place, type);
}

const struct expr *check_usdt_argument(struct checker *checker, struct source_range range,
				       u32 number)
{
	const struct site *site = current_site(checker);
	struct span text;

	if (!find_argument(site->usdt_arguments ?: "", number, &text))
		return reject(checker, range, "%s has no argument %u", site->name, number);

	struct operand_reader reader = {checker, range, text, false};
	const struct type *type = type_integer(word_size(checker->compiler), true);

	if (memchr(text.text, '@', text.length)) {
		bool is_signed = skip(&reader, '-');
		const struct expr *size = read_term(&reader);

		type = size->kind == EXPR_CONSTANT && skip(&reader, '@')
			       ? type_integer(size->value, is_signed)
			       : NULL;
	}

	const struct expr *value = type ? read_operand(&reader, type) : &invalid_expr;

	if (!type || reader.failed || reader.rest.length)
		return reject(checker, range, "cannot read the argument %.*s of %s",
			      SPAN_ARGS(text), site->name);
	return value;
}
