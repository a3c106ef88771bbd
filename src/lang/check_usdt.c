/* The arguments of a USDT probe, which its note gives as operands. */
#include <ctype.h>

#include "lang/checker.h"
#include "object/sdt.h"

static bool find_argument(const char *arguments, u32 number, struct span *found)
{
	for (struct span rest = span_of(arguments); sdt_next_operand(&rest, found); number--)
		if (!number)
			return true;
	return false;
}

/* PowerPC's assembler may name a register by its number alone. */
static const struct expr *register_value(struct checker *checker, struct source_range range,
					 struct span name)
{
	const char *text = arena_printf(&checker->program->arena, "%s%.*s",
					isdigit((u8)*name.text) ? "r" : "", SPAN_ARGS(name));

	if (!allocated(checker->compiler, text))
		return &invalid_expr;
	return ir_convert(checker, check_register(checker, range, text), u64_type());
}

static const struct expr *symbol_address(struct checker *checker, struct source_range range,
					 struct span name)
{
	const struct lang_host *host = checker->compiler->host;
	u64 address = 0, size = 0;

	if (!host->user_address)
		return reject(checker, range, "the address of %.*s is not known", SPAN_ARGS(name));
	if (!succeeds_at(checker->compiler, range,
			 host->user_address(host->context, current_site(checker),
					    compiler_string(checker->compiler, name), &address,
					    &size)))
		return &invalid_expr;
	return runtime_address(checker, range, address);
}

static const struct expr *sum_of(struct checker *checker, struct source_range range,
				 const struct sdt_operand *operand)
{
	const struct expr *parts[3];
	size_t count = 0;

	if (operand->base.length)
		parts[count++] = register_value(checker, range, operand->base);
	if (operand->index.length)
		parts[count++] = ir_binary_with(checker, OP_MULTIPLY,
						register_value(checker, range, operand->index),
						operand->scale);
	if (operand->symbol.length)
		parts[count++] = symbol_address(checker, range, operand->symbol);
	if (!count)
		return ir_constant(checker, range, u64_type(), operand->offset);
	while (--count)
		parts[0] = ir_binary(checker, OP_ADD, u64_type(), parts[0], parts[count]);
	return ir_binary_with(checker, OP_ADD, parts[0], operand->offset);
}

const struct expr *check_usdt_argument(struct checker *checker, struct source_range range,
				       u32 number)
{
	const struct site *site = current_site(checker);
	struct sdt_operand operand;
	struct span text;

	if (!find_argument(site->usdt_arguments ?: "", number, &text))
		return reject(checker, range, "%s has no argument %u", site->name, number);
	if (!sdt_parse_operand(text, checker->program->arch, &operand))
		return reject(checker, range, "cannot read the argument %.*s of %s",
			      SPAN_ARGS(text), site->name);

	bool has_size = memchr(text.text, '@', text.length);
	const struct type *type = type_integer(operand.size, operand.is_signed || !has_size);
	const struct expr *sum = sum_of(checker, range, &operand);

	if (operand.is_in_memory)
		return ir_load(checker, range, (struct place){.address = sum, .space = SPACE_USER},
			       type);
	return ir_convert(checker, sum, scalar_type(checker, range, type));
}
