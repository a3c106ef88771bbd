/* The operands of SDT markers, which are in each architecture's assembly language. */
#include <errno.h>

#include "probe/fetch.h"

static bool skip_any(struct span *text, const char *characters)
{
	if (!text->length || !strchr(characters, *text->text))
		return false;
	*text = (struct span){text->text + 1, text->length - 1};
	return true;
}

static bool parse_signed(struct span text, u64 *value)
{
	text = span_trim(text);
	skip_any(&text, "$#");

	bool is_negative = skip_any(&text, "-");

	if (!span_to_u64(text, 0, value))
		return false;
	*value = is_negative ? -*value : *value;
	return true;
}

static const struct term *parse_register(struct probe_target *target, struct span text)
{
	u64 number;

	skip_any(&text, "%");
	if (!abi_register_number(target->arch, text, &number))
		return NULL;
	return term_leaf(&target->arena, TERM_REGISTER, number);
}

/* Numbers and at most one symbol, joined by "+". */
static const struct term *add_displacement(struct probe_target *target, const struct term *base,
					   struct span text)
{
	u64 offset = 0, number;

	for (struct span part; text.length && span_next(&text, '+', &part);) {
		if (parse_signed(part, &number)) {
			offset += number;
			continue;
		}

		const char *name = arena_copy(&target->arena, part.text, part.length);
		const struct symbol *symbol =
			name ? symbols_named(target->symbols, name, NULL) : NULL;

		if (base || !symbol || symbols_named(target->symbols, name, symbol))
			return NULL;
		base = term_leaf(&target->arena, TERM_ADDRESS, symbol->start);
	}
	return term_plus(&target->arena, base, offset);
}

/* "8(%rsp)", "counter(%rip)" or "[sp, 16]". NULL if it is of another form. */
static const struct term *parse_address(struct probe_target *target, struct span text)
{
	struct span first;

	text.length--;
	if (skip_any(&text, "[")) {
		span_next(&text, ',', &first);
		return add_displacement(target, parse_register(target, first), text);
	}
	span_next(&text, '(', &first);
	if (span_is(text, "%rip"))
		return add_displacement(target, NULL, first);

	const struct term *base = text.length ? parse_register(target, text) : NULL;

	return base ? add_displacement(target, base, first) : NULL;
}

struct sonde_error *marker_operand_value(struct probe_target *target, struct span operand,
					 struct probe_value *value)
{
	struct span place = operand, size_text;
	u64 size = target->word_size, constant;
	bool is_signed = false;

	if (memchr(operand.text, '@', operand.length)) {
		span_next(&place, '@', &size_text);
		is_signed = skip_any(&size_text, "-");
		if (!span_to_u64(size_text, 10, &size))
			size = 0;
	}
	*value = (struct probe_value){.type = type_integer(size, is_signed)};
	if (!value->type || !place.length)
		value->term = NULL;
	else if (strchr(")]", place.text[place.length - 1]))
		value->term = term_load(&target->arena,
					value->address = parse_address(target, place), size);
	else if (target->arch != ARCH_PPC64 && parse_signed(place, &constant))
		value->term = term_leaf(&target->arena, TERM_CONSTANT, constant);
	else
		value->term = parse_register(target, place);
	if (!value->term)
		return error_with_errno(ENOTSUP, "a probe event cannot fetch the operand %.*s",
					SPAN_ARGS(operand));
	TRY_ALLOC(value->term = term_bits(&target->arena, value->term, 0, size * NBBY, is_signed));
	return NULL;
}
