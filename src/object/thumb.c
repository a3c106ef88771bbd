#include "object/thumb.h"

#include <endian.h>
#include <inttypes.h>

/*
 * Most ARM instructions are unconditional, and so have a top byte from e0 on. Those of arithmetic,
 * loads and stores count double: in Thumb code such a byte is a short branch, and those are rare.
 */
static unsigned arm_likeness(u8 top)
{
	if (top >= 0xe0 && top <= 0xe5)
		return 2;
	return (top >= 0xe8 && top <= 0xee) || top == 0xf4 ||
	       top == 0xf5; /* or NEON's loads, PLD */
}

static bool looks_like_arm(const struct object *object, u64 address)
{
	enum {
		WORDS_EXAMINED = 16,
		LEAST_LIKENESS = 10,
	};
	struct bytes code = object_bytes_at(object, address - WORDS_EXAMINED / 2 * sizeof(u32));
	unsigned likeness = 0;

	for (size_t i = 1; i <= MIN(code.size / sizeof(u32), (size_t)WORDS_EXAMINED); i++)
		likeness += arm_likeness(code.data[i * sizeof(u32) - 1]);
	return likeness >= LEAST_LIKENESS;
}

bool is_thumb_code(struct binary *binary, u64 address)
{
	const struct object *object = binary_object(binary);
	const struct symbols *symbols = NULL;

	if (object->arch != ARCH_ARM)
		return false;
	if (address % sizeof(u32))
		return true;
	sonde_error_free(binary_symbols(binary, &symbols));

	const struct symbol *symbol = symbols ? symbols_at(symbols, address) : NULL;

	if (symbol && symbol->kind <= SYMBOL_INDIRECT && symbol->has_size)
		return symbol->is_thumb;
	return !looks_like_arm(object, address);
}

bool arm_follows_call(const struct object *object, u64 address, bool is_thumb)
{
	struct bytes before = object_bytes_at(object, address - sizeof(u32));

	if (before.size < sizeof(u32))
		return false;

	u32 word = le32toh(load_u32(before.data));

	/* In each set: BL or BLX to a label, then BLX to a register. */
	if (is_thumb)
		return (word & 0xc000f800) == 0xc000f000 || (word & 0xff870000) == 0x47800000;
	if ((word & 0x0f000000) == 0x0b000000 || word >> 24 == 0xfa ||
	    (word & 0x0ffffff0) == 0x012fff30)
		return true;

	/* Before ARMv5, an indirect call is MOV LR, PC and a jump. */
	before = object_bytes_at(object, address - 2 * sizeof(u32));
	return before.size >= sizeof(u32) &&
	       (le32toh(load_u32(before.data)) & 0x0fffffff) == 0x01a0e00f;
}

struct sonde_error *refuse_thumb_probe(struct binary *binary, u64 address)
{
	if (!is_thumb_code(binary, address))
		return NULL;
	return error_new("%s has Thumb code at %#" PRIx64
			 ", which the kernel cannot probe; build it with -marm",
			 binary_path(binary), address);
}
