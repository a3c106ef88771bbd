#include "object/instruction.h"

/*
 * What follows each x86-64 opcode, 16 to a row:
 *
 *   .  nothing             m  ModRM                  p  it is a prefix
 *   1  an 8-bit value      b  ModRM and 8 bits       x  it is invalid, or an escape
 *   2  16 bits             Z  ModRM and z            t  ModRM, and 8 bits for TEST
 *   3  24 bits             z  16 or 32 bits          T  ModRM, and z for TEST
 *   4  32 bits             v  16, 32 or 64 bits      a  an address
 */
static const char one_byte_opcodes[] = "mmmm1zxxmmmm1zxx"
				       "mmmm1zxxmmmm1zxx"
				       "mmmm1zpxmmmm1zpx"
				       "mmmm1zpxmmmm1zpx"
				       "pppppppppppppppp"
				       "................"
				       "xxxmppppzZ1b...."
				       "1111111111111111"
				       "bZxbmmmmmmmmmmmm"
				       "..........x....."
				       "aaaa....1z......"
				       "11111111vvvvvvvv"
				       "bb2.xxbZ3.2..1x."
				       "mmmmxxx.mmmmmmmm"
				       "1111111144x1...."
				       "p.pp..tT......mm";

static const char two_byte_opcodes[] = "mmmmx.....x.xm.b"
				       "mmmmmmmmmmmmmmmm"
				       "mmmmxxxxmmmmmmmm"
				       "......x.xxxxxxxx"
				       "mmmmmmmmmmmmmmmm"
				       "mmmmmmmmmmmmmmmm"
				       "mmmmmmmmmmmmmmmm"
				       "bbbbmmm.mmxxmmmm"
				       "4444444444444444"
				       "mmmmmmmmmmmmmmmm"
				       "...mbmxx...mbmmm"
				       "mmmmmmmmmmbmmmmm"
				       "mmbmbbbm........"
				       "mmmmmmmmmmmmmmmm"
				       "mmmmmmmmmmmmmmmm"
				       "mmmmmmmmmmmmmmmm";

enum {
	X86_LENGTH_MAX = 15,
	OPERAND_SIZE_PREFIX = 0x66,
	ADDRESS_SIZE_PREFIX = 0x67,
	LOCK_PREFIX = 0xf0,
	REX_W = 0x48,
	REX_W_MASK = 0xf8,
	ESCAPE = 0x0f,
	ESCAPE_38 = 0x38,
	ESCAPE_3A = 0x3a,
	VEX_2_BYTES = 0xc5,
	VEX_3_BYTES = 0xc4,
	EVEX = 0x62,
	/* Opcode maps, as VEX and EVEX number them. */
	MAP_0F = 1,
	MAP_0F38 = 2,
	MAP_0F3A = 3,
	MAP_HALF_FLOAT = 5,
	MAP_HALF_FLOAT_38 = 6,
	/* Values of ModRM's fields. */
	MOD_REGISTER = 3,
	RM_HAS_SIB = 4,
	BASE_NONE = 5,
};

static char form_in_map(unsigned map, u8 opcode)
{
	switch (map) {
	case MAP_0F:
		return two_byte_opcodes[opcode];
	case MAP_0F38:
	case MAP_HALF_FLOAT:
	case MAP_HALF_FLOAT_38:
		return 'm';
	case MAP_0F3A:
		return 'b';
	default:
		return 'x';
	}
}

/* Reads the rest of an opcode, and gives its letter in the tables. */
static char read_form(struct cursor *cursor, u8 first)
{
	unsigned map = MAP_0F;

	if (first == ESCAPE) {
		u8 second = cursor_u8(cursor);

		if (second != ESCAPE_38 && second != ESCAPE_3A)
			return two_byte_opcodes[second];
		map = second == ESCAPE_38 ? MAP_0F38 : MAP_0F3A;
	} else if (first == VEX_2_BYTES) {
		cursor_take(cursor, 1);
	} else if (first == VEX_3_BYTES || first == EVEX) {
		map = cursor_u8(cursor) & (first == EVEX ? 0x07 : 0x1f);
		cursor_take(cursor, first == EVEX ? 2 : 1);
	} else {
		return one_byte_opcodes[first];
	}
	return form_in_map(map, cursor_u8(cursor));
}

/* Reads a ModRM byte with its SIB byte and displacement, and gives its `reg` field. */
static unsigned read_operand(struct cursor *cursor)
{
	u8 modrm = cursor_u8(cursor);
	unsigned mod = modrm >> 6, base = modrm & 7;

	if (mod != MOD_REGISTER) {
		if (base == RM_HAS_SIB)
			base = cursor_u8(cursor) & 7;
		cursor_take(cursor, mod == 1 ? 1 : mod == 2 || base == BASE_NONE ? 4 : 0);
	}
	return modrm >> 3 & 7;
}

size_t x86_64_instruction_length(struct bytes code)
{
	struct cursor cursor = cursor_over(code.data, MIN(code.size, X86_LENGTH_MAX), false);
	bool is_narrow = false, is_wide = false, has_short_address = false;
	u8 byte;

	while (one_byte_opcodes[byte = cursor_u8(&cursor)] == 'p') {
		is_narrow |= byte == OPERAND_SIZE_PREFIX;
		has_short_address |= byte == ADDRESS_SIZE_PREFIX;
		is_wide = (byte & REX_W_MASK) == REX_W;
	}

	char form = read_form(&cursor, byte);
	bool is_test = strchr("mbZtT", form) && read_operand(&cursor) < 2;
	size_t z = is_narrow && !is_wide ? 2 : 4;

	if (form >= '1' && form <= '4')
		cursor_take(&cursor, form - '0');
	else if (form == 'b' || (form == 't' && is_test))
		cursor_take(&cursor, 1);
	else if (form == 'z' || form == 'Z' || (form == 'T' && is_test))
		cursor_take(&cursor, z);
	else if (form == 'v')
		cursor_take(&cursor, is_wide ? 8 : z);
	else if (form == 'a')
		cursor_take(&cursor, has_short_address ? 4 : 8);
	return cursor.failed || form == 'x' ? 0 : cursor_offset(&cursor);
}

static size_t stated_length(enum arch arch, struct bytes code)
{
	switch (arch) {
	case ARCH_X86_64:
		return x86_64_instruction_length(code);
	case ARCH_ARM64:
	case ARCH_PPC64:
		return 4;
	case ARCH_RISCV64:
		return (code.data[0] & 3) == 3 ? 4 : 2;
	case ARCH_S390X:
		return (size_t[]){2, 4, 4, 6}[code.data[0] >> 6];
	default:
		return 0;
	}
}

size_t instruction_length(enum arch arch, struct bytes code)
{
	size_t length = code.size ? stated_length(arch, code) : 0;

	return length <= code.size ? length : 0;
}

bool is_instruction_start(const struct object *object, u64 from, u64 address)
{
	for (size_t length = 1; from < address && length; from += length)
		length = instruction_length(object->arch, object_bytes_at(object, from));
	return from == address;
}

bool is_locked_instruction(const struct object *object, u64 address)
{
	struct bytes code = object_bytes_at(object, address);

	return (object->arch == ARCH_X86_64 || object->arch == ARCH_I386) && code.size &&
	       code.data[0] == LOCK_PREFIX;
}
