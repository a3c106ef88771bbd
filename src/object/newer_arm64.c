#include "object/newer_instructions.h"

#define IS_ATOMIC_UPDATE(word) (((word)&0x3f200c00) == 0x38200000)
#define IS_COMPARE_AND_SWAP(word) (((word)&0x3fa07c00) == 0x08a07c00)
#define IS_LOAD_ACQUIRE_PC(word) (((word)&0x3ffffc00) == 0x38bfc000)

enum {
	ZERO_OR_STACK_REGISTER = 31,
	SIZE_OF_64_BITS = 3,
};

static const struct {
	u32 word;
	const char *mnemonic, *operands;
} whole_words[] = {
	{0xd503233f, "paciasp", ""}, {0xd503237f, "pacibsp", ""}, {0xd50323bf, "autiasp", ""},
	{0xd50323ff, "autibsp", ""}, {0xd50320ff, "xpaclri", ""}, {0xd65f0bff, "retaa", ""},
	{0xd65f0fff, "retab", ""},   {0xd503241f, "bti", ""},	  {0xd503245f, "bti", "c"},
	{0xd503249f, "bti", "j"},    {0xd50324df, "bti", "jc"},
};

static void add_value_register(struct out *operands, u32 word, unsigned lowest_bit)
{
	unsigned number = bits_at(word, lowest_bit, 5);

	out_char(operands, bits_at(word, 30, 2) == SIZE_OF_64_BITS ? 'x' : 'w');
	if (number == ZERO_OR_STACK_REGISTER)
		out_string(operands, "zr");
	else
		out_unsigned(operands, number, 0);
	out_string(operands, ", ");
}

/* Ends the mnemonic with its ordering and size, and the operands with the address. */
static bool finish_access(u32 word, bool acquires, bool releases, struct instruction_text *text)
{
	static const char *const sizes[] = {"b", "h", "", ""};
	unsigned base = bits_at(word, 5, 5);

	out_printf(&text->mnemonic, "%s%s%s", acquires ? "a" : "", releases ? "l" : "",
		   sizes[bits_at(word, 30, 2)]);
	if (base == ZERO_OR_STACK_REGISTER)
		out_string(&text->operands, "[sp]");
	else
		out_printf(&text->operands, "[x%u]", base);
	return true;
}

static bool read_atomic_update(u32 word, struct instruction_text *text)
{
	static const char *const updates[] = {"add",  "clr",  "eor",  "set",
					      "smax", "smin", "umax", "umin"};
	unsigned operation = bits_at(word, 12, 4);
	bool acquires = bits_at(word, 23, 1), is_swap = operation == ARRAY_LEN(updates);
	bool has_result = is_swap || acquires || bits_at(word, 0, 5) != ZERO_OR_STACK_REGISTER;

	if (operation > ARRAY_LEN(updates))
		return false;
	if (is_swap)
		out_string(&text->mnemonic, "swp");
	else
		out_printf(&text->mnemonic, "%s%s", has_result ? "ld" : "st", updates[operation]);
	add_value_register(&text->operands, word, 16);
	if (has_result)
		add_value_register(&text->operands, word, 0);
	return finish_access(word, acquires, bits_at(word, 22, 1), text);
}

bool read_newer_arm64(u32 word, struct instruction_text *text)
{
	for (size_t i = 0; i < ARRAY_LEN(whole_words); i++) {
		if (word == whole_words[i].word) {
			out_string(&text->mnemonic, whole_words[i].mnemonic);
			out_string(&text->operands, whole_words[i].operands);
			return true;
		}
	}
	if (IS_LOAD_ACQUIRE_PC(word)) {
		out_string(&text->mnemonic, "ldapr");
		add_value_register(&text->operands, word, 0);
		return finish_access(word, false, false, text);
	}
	if (IS_COMPARE_AND_SWAP(word)) {
		out_string(&text->mnemonic, "cas");
		add_value_register(&text->operands, word, 16);
		add_value_register(&text->operands, word, 0);
		return finish_access(word, bits_at(word, 22, 1), bits_at(word, 15, 1), text);
	}
	return IS_ATOMIC_UPDATE(word) && read_atomic_update(word, text);
}
