#include "dwarf/jumps.h"

#include "object/instruction.h"

enum {
	X86_CONDITION_MASK = 0x0f,
	X86_JCC_SHORT = 0x70,
	X86_JMP_SHORT = 0xeb,
	X86_JMP_NEAR = 0xe9,
	X86_ESCAPE = 0x0f,
	X86_JCC_NEAR = 0x80, /* after the escape */
	ARM64_INSTRUCTION_SIZE = 4,
};

/* From the start of the instruction; 0 if it is no jump. */
static s64 x86_distance(struct cursor code)
{
	u8 opcode = cursor_u8(&code);
	s32 distance;

	if (opcode == X86_JMP_SHORT || (opcode & ~X86_CONDITION_MASK) == X86_JCC_SHORT)
		distance = (s16)(cursor_u8(&code) << NBBY) >> NBBY;
	else if (opcode == X86_JMP_NEAR ||
		 (opcode == X86_ESCAPE && (cursor_u8(&code) & ~X86_CONDITION_MASK) == X86_JCC_NEAR))
		distance = (s32)cursor_u32(&code);
	else
		return 0;
	return (s64)cursor_offset(&code) + distance;
}

static s64 arm64_distance(struct cursor code)
{
	static const struct {
		u32 mask, pattern;
		u8 lowest_bit, bits; /* of the signed count of instructions */
	} forms[] = {
		{0xfc000000, 0x14000000, 0, 26}, /* b */
		{0xff000010, 0x54000000, 5, 19}, /* b.cond */
		{0x7e000000, 0x34000000, 5, 19}, /* cbz, cbnz */
		{0x7e000000, 0x36000000, 5, 14}, /* tbz, tbnz */
	};
	u32 word = cursor_u32(&code);

	for (size_t i = 0; i < ARRAY_LEN(forms); i++) {
		unsigned spare = sizeof(word) * NBBY - forms[i].bits;

		if ((word & forms[i].mask) == forms[i].pattern)
			return (s64)((s32)(word >> forms[i].lowest_bit << spare) >> spare) *
			       ARM64_INSTRUCTION_SIZE;
	}
	return 0;
}

bool reads_as_jump(const struct object *code, u64 from, u64 to)
{
	struct bytes bytes = object_bytes_at(code, from);
	/* Instructions are little-endian even where data is not. */
	struct cursor cursor = cursor_over(bytes.data, bytes.size, HOST_IS_BIG_ENDIAN);
	s64 distance = 0;

	if (code->arch == ARCH_X86_64 || code->arch == ARCH_I386)
		distance = x86_distance(cursor);
	else if (code->arch == ARCH_ARM64 && !(from % ARM64_INSTRUCTION_SIZE))
		distance = arm64_distance(cursor);
	return distance && from + distance == to;
}

bool jumps_back_to_start(const struct object *code, u64 start, u64 end)
{
	for (u64 at = start, length = 1; at < end && length; at += length) {
		if (reads_as_jump(code, at, start))
			return true;
		length = instruction_length(code->arch, object_bytes_at(code, at));
	}
	return false;
}
