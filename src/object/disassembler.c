#include "object/disassembler.h"

#include <ctype.h>

#include "base/text.h"
#include "object/capstone.h"
#include "object/instruction.h"
#include "object/newer_instructions.h"

enum {
	ARM64_REGISTERS = 32,
	ARM64_PAGE_BITS = 12,
};

/* What an ADRP left in a register. */
struct known_page {
	u64 page, set_at;
};

struct disassembler {
	enum arch arch;
	enum assembly_syntax syntax;
	struct instruction_text text;
	struct capstone capstone;
	csh handle;
	cs_insn *decoded;

	u64 next_address;
	u32 registers_with_pages; /* a bit for each */
	struct known_page pages[ARM64_REGISTERS];
};

struct sonde_error *disassembler_create(enum arch arch, enum assembly_syntax syntax,
					struct disassembler **created)
{
	if (arch != ARCH_X86_64 && arch != ARCH_I386 && arch != ARCH_ARM64)
		return error_new("sonde disassembles only x86-64, i386 and arm64, not %s",
				 arch_name(arch));

	struct disassembler *disassembler = calloc(1, sizeof(*disassembler));

	TRY_ALLOC(disassembler);
	disassembler->arch = arch;
	disassembler->syntax = syntax;

	struct capstone *capstone = &disassembler->capstone;
	struct sonde_error *error = capstone_load(capstone);
	cs_mode mode = arch == ARCH_X86_64 ? CS_MODE_64 : arch == ARCH_I386 ? CS_MODE_32 : 0;

	if (!error && capstone->open(arch == ARCH_ARM64 ? CS_ARCH_ARM64 : CS_ARCH_X86, mode,
				     &disassembler->handle))
		error = error_new("this Capstone was built without %s", arch_name(arch));
	if (!error && arch != ARCH_ARM64 && syntax == SYNTAX_ATT &&
	    capstone->option(disassembler->handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT))
		error = error_new("this Capstone was built without AT&T syntax; try -M intel");
	if (!error && !(disassembler->decoded = capstone->malloc(disassembler->handle)))
		error = error_no_memory();
	if (error)
		disassembler_destroy(disassembler);
	else
		*created = disassembler;
	return error;
}

void disassembler_destroy(struct disassembler *disassembler)
{
	if (!disassembler)
		return;
	if (disassembler->decoded)
		disassembler->capstone.free(disassembler->decoded, 1);
	if (disassembler->handle)
		disassembler->capstone.close(&disassembler->handle);
	out_deinit(&disassembler->text.mnemonic);
	out_deinit(&disassembler->text.operands);
	free(disassembler);
}

/*
 * Capstone's structured operands cost several times as much as its text, and the text has all that
 * is needed here.
 */
static enum flow x86_flow(const char *mnemonic)
{
	const char *space = strrchr(mnemonic, ' '), *name = space ? space + 1 : mnemonic;

	if (*name == 'j' || starts_with(name, "loop") || starts_with(name, "xbegin"))
		return FLOW_JUMP;
	if (starts_with(name, "call"))
		return FLOW_CALL;
	return starts_with(name, "ret") ? FLOW_RETURN : FLOW_ONWARD;
}

/* In "-0x10(%rip)", "(%rip)", "[rip - 0x10]" or "[rip]". */
static u64 rip_displacement(const char *operands, const char *rip)
{
	const char *after = rip + strlen("rip");

	if (*after == ' ')
		return strtoull(after + strlen(" + "), NULL, 0) * (after[1] == '-' ? -1ULL : 1);
	if (*after == ']')
		return 0;

	const char *start = rip - strlen("(%");

	while (start > operands && (isalnum((u8)start[-1]) || start[-1] == '-'))
		start--;
	return strtoull(start, NULL, 0);
}

static void describe_x86(u64 address, struct instruction *instruction)
{
	const char *operands = instruction->operands, *rip = strstr(operands, "rip");

	instruction->flow = x86_flow(instruction->mnemonic);
	if (rip) {
		instruction->operand_kind = OPERAND_MEMORY;
		instruction->operand =
			address + instruction->size + rip_displacement(operands, rip);
	} else if ((instruction->flow == FLOW_JUMP || instruction->flow == FLOW_CALL) &&
		   isdigit((u8)operands[0])) {
		instruction->operand_kind = OPERAND_TARGET;
		instruction->operand = strtoull(operands, NULL, 0);
		instruction->operands = "";
	}
}

static u64 signed_bits_at(u32 word, unsigned lowest, unsigned count)
{
	u64 sign = 1ULL << (count - 1);

	return (bits_at(word, lowest, count) ^ sign) - sign;
}

/* The arm64 instructions that branch, or that count words from their own address. */
static const struct arm64_form {
	u32 mask, value;
	u8 flow, operand_kind;
	u8 offset_lowest, offset_bits;
} arm64_forms[] = {
	{0xfc000000, 0x14000000, FLOW_JUMP, OPERAND_TARGET, 0, 26},   /* B */
	{0xfc000000, 0x94000000, FLOW_CALL, OPERAND_TARGET, 0, 26},   /* BL */
	{0xff000000, 0x54000000, FLOW_JUMP, OPERAND_TARGET, 5, 19},   /* B.cond */
	{0x7e000000, 0x34000000, FLOW_JUMP, OPERAND_TARGET, 5, 19},   /* CBZ, CBNZ */
	{0x7e000000, 0x36000000, FLOW_JUMP, OPERAND_TARGET, 5, 14},   /* TBZ, TBNZ */
	{0x3b000000, 0x18000000, FLOW_ONWARD, OPERAND_MEMORY, 5, 19}, /* LDR of a literal */
	{0xfeff0000, 0xd61f0000, FLOW_JUMP, OPERAND_NONE, 0, 0},      /* BR */
	{0xfeff0000, 0xd63f0000, FLOW_CALL, OPERAND_NONE, 0, 0},      /* BLR */
	{0xffff0000, 0xd65f0000, FLOW_RETURN, OPERAND_NONE, 0, 0},    /* RET */
};

#define IS_ADR_OR_ADRP(word) (((word)&0x1f000000) == 0x10000000)
#define IS_ADRP(word) (((word)&0x9f000000) == 0x90000000)
#define IS_ADD_OF_IMMEDIATE(word) (((word)&0xffc00000) == 0x91000000)
#define IS_ACCESS_AT_OFFSET(word) (((word)&0x3b000000) == 0x39000000)
#define IS_ACCESS_OF_128_BITS(word) (((word)&0x04800000) == 0x04800000)

/* Joins the low bits in an ADD, LDR or STR to the page from an earlier ADRP. */
static void follow_pages(struct disassembler *disassembler, u32 word, u64 address,
			 struct instruction *instruction)
{
	unsigned result = bits_at(word, 0, 5), base = bits_at(word, 5, 5);
	bool has_low_bits = IS_ADD_OF_IMMEDIATE(word) || IS_ACCESS_AT_OFFSET(word);

	if (address != disassembler->next_address || instruction->flow != FLOW_ONWARD)
		disassembler->registers_with_pages = 0;
	if (has_low_bits && disassembler->registers_with_pages >> base & 1) {
		unsigned scale = IS_ADD_OF_IMMEDIATE(word)     ? 0
				 : IS_ACCESS_OF_128_BITS(word) ? 4
							       : bits_at(word, 30, 2);

		instruction->operand_kind = OPERAND_MEMORY;
		instruction->operand =
			disassembler->pages[base].page + (bits_at(word, 10, 12) << scale);
		instruction->operand_since = disassembler->pages[base].set_at;
	}
	/* Any field that may name a register that is written ends what is known of it. */
	disassembler->registers_with_pages &= ~(1U << result);
	if (!has_low_bits && !IS_ADR_OR_ADRP(word))
		disassembler->registers_with_pages &=
			~(1U << base | 1U << bits_at(word, 10, 5) | 1U << bits_at(word, 16, 5));
	if (!IS_ADR_OR_ADRP(word))
		return;

	u64 distance = signed_bits_at(word, 5, 19) << 2 | bits_at(word, 29, 2);

	if (IS_ADRP(word)) {
		disassembler->pages[result] = (struct known_page){
			((address >> ARM64_PAGE_BITS) + distance) << ARM64_PAGE_BITS, address};
		disassembler->registers_with_pages |= 1U << result;
	} else {
		instruction->operand_kind = OPERAND_MEMORY;
		instruction->operand = address + distance;
	}
}

static void describe_arm64(struct disassembler *disassembler, const u8 *code, u64 address,
			   struct instruction *instruction)
{
	u32 word = le32toh(load_u32(code));

	for (size_t i = 0; i < ARRAY_LEN(arm64_forms); i++) {
		const struct arm64_form *form = &arm64_forms[i];

		if ((word & form->mask) != form->value)
			continue;
		instruction->flow = form->flow;
		instruction->operand_kind = form->operand_kind;
		if (form->offset_bits)
			instruction->operand =
				address + sizeof(word) * signed_bits_at(word, form->offset_lowest,
									form->offset_bits);
	}
	follow_pages(disassembler, word, address, instruction);
	if (instruction->operand_kind == OPERAND_TARGET && instruction->mnemonic) {
		char *operands = disassembler->decoded->op_str;

		*(strrchr(operands, ',') ?: operands) = '\0';
	}
}

static bool read_newer(struct disassembler *disassembler, struct bytes code,
		       struct instruction *instruction)
{
	struct instruction_text *text = &disassembler->text;

	text->mnemonic.size = text->operands.size = 0;
	if (!(disassembler->arch == ARCH_ARM64
		      ? read_newer_arm64(le32toh(load_u32(code.data)), text)
		      : read_avx512(code, disassembler->syntax, text)))
		return false;
	instruction->operands = out_text(&text->operands);
	instruction->mnemonic = instruction->operands ? out_text(&text->mnemonic) : NULL;
	return true;
}

/* Capstone takes some instructions that it does not know for others, of another length. */
static void ask_capstone(struct disassembler *disassembler, struct bytes code, u64 address,
			 struct instruction *instruction)
{
	cs_insn *decoded = disassembler->decoded;

	if (!disassembler->capstone.disasm_iter(disassembler->handle, &code.data, &code.size,
						&address, decoded) ||
	    (instruction->size && instruction->size != decoded->size))
		return;
	instruction->size = decoded->size;
	instruction->mnemonic = decoded->mnemonic;
	instruction->operands = decoded->op_str;
}

struct instruction disassemble(struct disassembler *disassembler, struct bytes code, u64 address)
{
	enum arch arch = disassembler->arch;
	struct bytes own = {code.data, instruction_length(arch, code)};
	struct instruction instruction = {.size = own.size, .operand_since = address};

	if (arch == ARCH_I386)
		ask_capstone(disassembler, code, address, &instruction);
	else if (own.size && !read_newer(disassembler, own, &instruction) &&
		 (arch == ARCH_ARM64 || !is_misread_avx512(own)))
		ask_capstone(disassembler, own, address, &instruction);
	if (arch == ARCH_ARM64 && own.size)
		describe_arm64(disassembler, code.data, address, &instruction);
	else if (instruction.mnemonic)
		describe_x86(address, &instruction);
	disassembler->next_address = address + instruction.size;
	return instruction;
}
