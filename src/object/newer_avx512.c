/* The common AVX-512 instructions, and those on its mask registers. */
#include "object/newer_instructions.h"

#include "base/text.h"

enum {
	VEX_2_BYTES = 0xc5,
	VEX_3_BYTES = 0xc4,
	EVEX = 0x62,
	MOD_REGISTER = 3,
	RM_HAS_SIB = 4,
	INDEX_NONE = 4,
	BASE_NONE = 5,
	XMM_SIZE = 16,
	LENGTH_OF_ZMM = 2,
};

/* The opcode map, then the prefix that is implied. */
enum {
	NP_0F = 0x10,
	P66_0F,
	PF3_0F,
	PF2_0F,
	P66_0F38 = 0x21,
	PF3_0F38,
	P66_0F3A = 0x31,
};

/*
 * The operands, in Intel's order:
 *
 *   r  the vector in ModRM's reg     k  the mask there       G  the general register there
 *   v  the vector in vvvv            K  the mask there       i  an immediate byte
 *   m  ModRM's r/m: a vector, or memory of that size         p  a predicate, shown in the name
 *   e  r/m: an xmm, or one element   n  r/m: a mask          g  r/m: a general register
 *   s  the same as e, in an instruction on scalars, whose vectors are all xmm
 *
 * An `m` may be an element that is broadcast. With registers alone, that bit rounds if there is an
 * `R`, and suppresses exceptions if there is an `S`.
 */
struct form {
	u8 space, opcode;
	const char *names[2]; /* by the W bit; NULL if there is no such instruction */
	const char *operands;
	u8 element_size; /* where that is not 4 or 8, by the W bit */
};

/* clang-format off */
#define ANY_W(name) {name, name}
#define BY_W(name, narrow, wide) {name narrow, name wide}
#define FLOATS(opcode, name, operands) \
	{NP_0F, opcode, {name "ps", NULL}, operands, 0}, \
	{P66_0F, opcode, {NULL, name "pd"}, operands, 0}
#define ARITHMETIC(opcode, name, mode) \
	FLOATS(opcode, name, "rvm" mode), \
	{PF3_0F, opcode, {name "ss", NULL}, "rvs" mode, 0}, \
	{PF2_0F, opcode, {NULL, name "sd"}, "rvs" mode, 0}
#define FUSED(opcode, name, kind, operands) \
	{P66_0F38, opcode, BY_W(name "132" kind, "s", "d"), operands, 0}, \
	{P66_0F38, (opcode) + 0x10, BY_W(name "213" kind, "s", "d"), operands, 0}, \
	{P66_0F38, (opcode) + 0x20, BY_W(name "231" kind, "s", "d"), operands, 0}
#define FUSED_BOTH(opcode, name) FUSED(opcode, name, "p", "rvmR"), FUSED((opcode) + 1, name, "s", "rvsR")
#define MOVES(space, name, narrow, wide) \
	{space, 0x6f, BY_W(name, narrow, wide), "rm", 0}, \
	{space, 0x7f, BY_W(name, narrow, wide), "mr", 0}
#define ON_MASKS(opcode, name, operands) \
	{NP_0F, opcode, BY_W(name, "w", "q"), operands, 0}, \
	{P66_0F, opcode, BY_W(name, "b", "d"), operands, 0}

static const struct form vector_forms[] = {
	FLOATS(0x10, "vmovu", "rm"), FLOATS(0x11, "vmovu", "mr"),
	FLOATS(0x28, "vmova", "rm"), FLOATS(0x29, "vmova", "mr"), FLOATS(0x2b, "vmovnt", "mr"),
	FLOATS(0x14, "vunpckl", "rvm"), FLOATS(0x15, "vunpckh", "rvm"),
	FLOATS(0x51, "vsqrt", "rmR"),
	FLOATS(0x54, "vand", "rvm"), FLOATS(0x55, "vandn", "rvm"),
	FLOATS(0x56, "vor", "rvm"), FLOATS(0x57, "vxor", "rvm"),
	ARITHMETIC(0x58, "vadd", "R"), ARITHMETIC(0x59, "vmul", "R"),
	ARITHMETIC(0x5c, "vsub", "R"), ARITHMETIC(0x5e, "vdiv", "R"),
	ARITHMETIC(0x5d, "vmin", "S"), ARITHMETIC(0x5f, "vmax", "S"),
	FLOATS(0xc2, "vcmp", "kvmSi"), FLOATS(0xc6, "vshuf", "rvmi"),
	FUSED(0x96, "vfmaddsub", "p", "rvmR"), FUSED(0x97, "vfmsubadd", "p", "rvmR"),
	FUSED_BOTH(0x98, "vfmadd"), FUSED_BOTH(0x9a, "vfmsub"),
	FUSED_BOTH(0x9c, "vfnmadd"), FUSED_BOTH(0x9e, "vfnmsub"),
	MOVES(P66_0F, "vmovdqa", "32", "64"), MOVES(PF3_0F, "vmovdqu", "32", "64"),
	MOVES(PF2_0F, "vmovdqu", "8", "16"),
	{P66_0F, 0x70, {"vpshufd", NULL}, "rmi", 0},
	{P66_0F, 0xe7, {"vmovntdq", NULL}, "mr", 0},
	{NP_0F, 0x5b, {"vcvtdq2ps", NULL}, "rmR", 0},
	{P66_0F, 0x64, ANY_W("vpcmpgtb"), "kvm", 0},
	{P66_0F, 0x65, ANY_W("vpcmpgtw"), "kvm", 0},
	{P66_0F, 0x66, {"vpcmpgtd", NULL}, "kvm", 0},
	{P66_0F, 0x74, ANY_W("vpcmpeqb"), "kvm", 0},
	{P66_0F, 0x75, ANY_W("vpcmpeqw"), "kvm", 0},
	{P66_0F, 0x76, {"vpcmpeqd", NULL}, "kvm", 0},
	{P66_0F, 0xd4, {NULL, "vpaddq"}, "rvm", 0},
	{P66_0F, 0xda, ANY_W("vpminub"), "rvm", 0},
	{P66_0F, 0xdb, BY_W("vpand", "d", "q"), "rvm", 0},
	{P66_0F, 0xde, ANY_W("vpmaxub"), "rvm", 0},
	{P66_0F, 0xdf, BY_W("vpandn", "d", "q"), "rvm", 0},
	{P66_0F, 0xeb, BY_W("vpor", "d", "q"), "rvm", 0},
	{P66_0F, 0xef, BY_W("vpxor", "d", "q"), "rvm", 0},
	{P66_0F, 0xf4, {NULL, "vpmuludq"}, "rvm", 0},
	{P66_0F, 0xf5, ANY_W("vpmaddwd"), "rvm", 0},
	{P66_0F, 0xf8, ANY_W("vpsubb"), "rvm", 0},
	{P66_0F, 0xf9, ANY_W("vpsubw"), "rvm", 0},
	{P66_0F, 0xfa, {"vpsubd", NULL}, "rvm", 0},
	{P66_0F, 0xfb, {NULL, "vpsubq"}, "rvm", 0},
	{P66_0F, 0xfc, ANY_W("vpaddb"), "rvm", 0},
	{P66_0F, 0xfd, ANY_W("vpaddw"), "rvm", 0},
	{P66_0F, 0xfe, {"vpaddd", NULL}, "rvm", 0},
	{P66_0F38, 0x00, ANY_W("vpshufb"), "rvm", 0},
	{P66_0F38, 0x04, ANY_W("vpmaddubsw"), "rvm", 0},
	{P66_0F38, 0x18, {"vbroadcastss", NULL}, "re", 0},
	{P66_0F38, 0x19, {NULL, "vbroadcastsd"}, "re", 0},
	{P66_0F38, 0x26, BY_W("vptestm", "b", "w"), "kvm", 0},
	{PF3_0F38, 0x26, BY_W("vptestnm", "b", "w"), "kvm", 0},
	{P66_0F38, 0x27, BY_W("vptestm", "d", "q"), "kvm", 0},
	{PF3_0F38, 0x27, BY_W("vptestnm", "d", "q"), "kvm", 0},
	{P66_0F38, 0x29, {NULL, "vpcmpeqq"}, "kvm", 0},
	{P66_0F38, 0x2c, BY_W("vscalef", "ps", "pd"), "rvmR", 0},
	{P66_0F38, 0x39, BY_W("vpmins", "d", "q"), "rvm", 0},
	{P66_0F38, 0x3b, BY_W("vpminu", "d", "q"), "rvm", 0},
	{P66_0F38, 0x3d, BY_W("vpmaxs", "d", "q"), "rvm", 0},
	{P66_0F38, 0x3f, BY_W("vpmaxu", "d", "q"), "rvm", 0},
	{P66_0F38, 0x40, BY_W("vpmull", "d", "q"), "rvm", 0},
	{P66_0F38, 0x42, BY_W("vgetexp", "ps", "pd"), "rmS", 0},
	{P66_0F38, 0x50, {"vpdpbusd", NULL}, "rvm", 0},
	{P66_0F38, 0x55, BY_W("vpopcnt", "d", "q"), "rm", 0},
	{P66_0F38, 0x58, {"vpbroadcastd", NULL}, "re", 0},
	{P66_0F38, 0x59, {NULL, "vpbroadcastq"}, "re", 0},
	{P66_0F38, 0x76, BY_W("vpermi2", "d", "q"), "rvm", 0},
	{P66_0F38, 0x78, {"vpbroadcastb", NULL}, "re", 1},
	{P66_0F38, 0x79, {"vpbroadcastw", NULL}, "re", 2},
	{P66_0F38, 0x7a, {"vpbroadcastb", NULL}, "rg", 0},
	{P66_0F38, 0x7b, {"vpbroadcastw", NULL}, "rg", 0},
	{P66_0F38, 0x7c, BY_W("vpbroadcast", "d", "q"), "rg", 0},
	{P66_0F38, 0x7e, BY_W("vpermt2", "d", "q"), "rvm", 0},
	{P66_0F38, 0x7f, BY_W("vpermt2", "ps", "pd"), "rvm", 0},
	{P66_0F38, 0x8d, BY_W("vperm", "b", "w"), "rvm", 0},
	{P66_0F38, 0xdc, ANY_W("vaesenc"), "rvm", 0},
	{P66_0F3A, 0x03, BY_W("valign", "d", "q"), "rvmi", 0},
	{P66_0F3A, 0x08, {"vrndscaleps", NULL}, "rmSi", 0},
	{P66_0F3A, 0x09, {NULL, "vrndscalepd"}, "rmSi", 0},
	{P66_0F3A, 0x1e, BY_W("vpcmp", "ud", "uq"), "kvmp", 0},
	{P66_0F3A, 0x1f, BY_W("vpcmp", "d", "q"), "kvmp", 0},
	{P66_0F3A, 0x23, BY_W("vshuff", "32x4", "64x2"), "rvmi", 0},
	{P66_0F3A, 0x25, BY_W("vpternlog", "d", "q"), "rvmi", 0},
	{P66_0F3A, 0x26, BY_W("vgetmant", "ps", "pd"), "rmSi", 0},
	{P66_0F3A, 0x3e, BY_W("vpcmp", "ub", "uw"), "kvmp", 0},
	{P66_0F3A, 0x3f, BY_W("vpcmp", "b", "w"), "kvmp", 0},
	{P66_0F3A, 0x43, BY_W("vshufi", "32x4", "64x2"), "rvmi", 0},
	{P66_0F3A, 0x44, ANY_W("vpclmulqdq"), "rvmi", 0},
};

static const struct form mask_forms[] = {
	ON_MASKS(0x41, "kand", "kKn"), ON_MASKS(0x42, "kandn", "kKn"), ON_MASKS(0x44, "knot", "kn"),
	ON_MASKS(0x45, "kor", "kKn"), ON_MASKS(0x46, "kxnor", "kKn"), ON_MASKS(0x47, "kxor", "kKn"),
	ON_MASKS(0x4a, "kadd", "kKn"), ON_MASKS(0x90, "kmov", "kn"),
	ON_MASKS(0x98, "kortest", "kn"), ON_MASKS(0x99, "ktest", "kn"),
	{NP_0F, 0x4b, BY_W("kunpck", "wd", "dq"), "kKn", 0},
	{P66_0F, 0x4b, {"kunpckbw", NULL}, "kKn", 0},
	{P66_0F, 0x92, {"kmovb", NULL}, "kg", 0},
	{P66_0F, 0x93, {"kmovb", NULL}, "Gn", 0},
	{PF2_0F, 0x92, BY_W("kmov", "d", "q"), "kg", 0},
	{PF2_0F, 0x93, BY_W("kmov", "d", "q"), "Gn", 0},
};
/* clang-format on */

/* An instruction's fields, with the register numbers made whole. */
struct fields {
	bool is_evex, is_wide, zeroes, has_broadcast_bit, is_memory;
	u8 space, opcode, length, mask;
	u8 reg, vvvv, rm;
	struct cursor rest; /* what follows ModRM */
	u8 modrm, index_extension, base_extension;
};

static bool read_fields(struct bytes code, struct fields *fields)
{
	struct cursor cursor = cursor_over(code.data, code.size, HOST_IS_BIG_ENDIAN);
	u8 escape = cursor_u8(&cursor), first = cursor_u8(&cursor);

	if (escape != EVEX && escape != VEX_2_BYTES && escape != VEX_3_BYTES)
		return false;

	/* The short form is the long one for map 0F, with no W, X or B. Most bits are inverted. */
	u8 second = escape == VEX_2_BYTES ? first & 0x7f : cursor_u8(&cursor);
	u8 third = escape == EVEX ? cursor_u8(&cursor) : 0;

	first = escape == VEX_2_BYTES ? (first & 0x80) | 0x61 : first;
	*fields = (struct fields){
		.is_evex = escape == EVEX,
		.is_wide = bits_at(second, 7, 1),
		.zeroes = bits_at(third, 7, 1),
		.length = bits_at(third, 5, 2),
		.has_broadcast_bit = bits_at(third, 4, 1),
		.mask = bits_at(third, 0, 3),
		.space = bits_at(first, 0, 4) << 4 | bits_at(second, 0, 2),
		.vvvv = bits_at(~second, 3, 4),
		.index_extension = bits_at(~first, 6, 1) << 3,
		.base_extension = bits_at(~first, 5, 1) << 3,
	};
	fields->opcode = cursor_u8(&cursor);
	fields->modrm = cursor_u8(&cursor);
	fields->is_memory = bits_at(fields->modrm, 6, 2) != MOD_REGISTER;
	fields->reg = bits_at(fields->modrm, 3, 3) | bits_at(~first, 7, 1) << 3;
	fields->rm = bits_at(fields->modrm, 0, 3) | fields->base_extension;
	if (fields->is_evex) {
		fields->reg |= bits_at(~first, 4, 1) << 4;
		fields->vvvv |= bits_at(~third, 3, 1) << 4;
		fields->rm |= fields->index_extension << 1;
	}
	fields->rest = cursor;
	return !cursor.failed && (!fields->is_evex || bits_at(second, 2, 1));
}

struct writer {
	struct fields fields;
	const struct form *form;
	bool is_intel;
	unsigned vector_size;
	struct out *out;
};

static void write_register(const struct writer *writer, const char *prefix, unsigned number)
{
	out_string(writer->out, writer->is_intel ? "" : "%");
	out_string(writer->out, prefix);
	out_unsigned(writer->out, number, 0);
}

static void write_vector(const struct writer *writer, unsigned size, unsigned number)
{
	write_register(writer,
		       size == XMM_SIZE	      ? "xmm"
		       : size == 2 * XMM_SIZE ? "ymm"
					      : "zmm",
		       number);
}

static void write_general(const struct writer *writer, unsigned number, bool is_wide)
{
	static const char *const oldest[] = {"ax", "cx", "dx", "bx", "sp", "bp", "si", "di"};

	if (number < ARRAY_LEN(oldest)) {
		out_printf(writer->out, "%s%c%s", writer->is_intel ? "" : "%", is_wide ? 'r' : 'e',
			   oldest[number]);
		return;
	}
	write_register(writer, "r", number);
	out_string(writer->out, is_wide ? "" : "d");
}

struct address {
	int base, index; /* or -1 */
	bool is_from_rip;
	unsigned scale;
	s64 displacement;
};

/* A displacement of one byte counts in units of what is accessed. */
static struct address read_address(const struct fields *fields, unsigned size)
{
	struct cursor rest = fields->rest;
	unsigned mod = bits_at(fields->modrm, 6, 2), base = bits_at(fields->modrm, 0, 3);
	struct address address = {.index = -1, .is_from_rip = !mod && base == BASE_NONE};

	if (base == RM_HAS_SIB) {
		u8 sib = cursor_u8(&rest), index = bits_at(sib, 3, 3) | fields->index_extension;

		address.index = index == INDEX_NONE ? -1 : index;
		address.scale = 1 << bits_at(sib, 6, 2);
		base = bits_at(sib, 0, 3);
	}
	address.base = !mod && base == BASE_NONE ? -1 : (int)(base | fields->base_extension);
	if (mod == 1)
		address.displacement = (s8)cursor_u8(&rest) * (s64)size;
	else if (mod || address.base < 0)
		address.displacement = (s32)cursor_u32(&rest);
	return address;
}

static void write_att_address(const struct writer *writer, struct address address)
{
	struct out *out = writer->out;

	if (address.displacement || address.base < 0)
		out_printf(out, "%s0x%llx", address.displacement < 0 ? "-" : "",
			   llabs(address.displacement));
	if (address.base < 0 && address.index < 0) {
		out_string(out, address.is_from_rip ? "(%rip)" : "");
		return;
	}
	out_char(out, '(');
	if (address.base >= 0)
		write_general(writer, address.base, true);
	if (address.index >= 0) {
		out_string(out, ", ");
		write_general(writer, address.index, true);
		out_printf(out, ", %u", address.scale);
	}
	out_char(out, ')');
}

static void write_intel_address(const struct writer *writer, struct address address, unsigned size)
{
	static const char *const sizes[] = {"byte",    "word",	  "dword",  "qword",
					    "xmmword", "ymmword", "zmmword"};
	struct out *out = writer->out;
	bool has_register = address.is_from_rip || address.base >= 0 || address.index >= 0;

	out_printf(out, "%s ptr [%s", sizes[__builtin_ctz(size)], address.is_from_rip ? "rip" : "");
	if (address.base >= 0)
		write_general(writer, address.base, true);
	if (address.index >= 0) {
		out_string(out, address.base >= 0 ? " + " : "");
		write_general(writer, address.index, true);
		out_printf(out, "*%u", address.scale);
	}
	if (address.displacement || !has_register)
		out_printf(out, "%s0x%llx",
			   address.displacement < 0 ? " - "
			   : has_register	    ? " + "
						    : "",
			   llabs(address.displacement));
	out_char(out, ']');
}

static void write_rm(const struct writer *writer, bool is_element)
{
	const struct fields *fields = &writer->fields;
	unsigned element_size = writer->form->element_size ?: fields->is_wide ? 8 : 4;
	unsigned size =
		is_element || fields->has_broadcast_bit ? element_size : writer->vector_size;

	if (!fields->is_memory)
		write_vector(writer, is_element ? XMM_SIZE : writer->vector_size, fields->rm);
	else if (writer->is_intel)
		write_intel_address(writer, read_address(fields, size), size);
	else
		write_att_address(writer, read_address(fields, size));
	if (fields->is_memory && fields->has_broadcast_bit)
		out_printf(writer->out, "{1to%u}", writer->vector_size / element_size);
}

static void write_operand(const struct writer *writer, char kind, u8 immediate)
{
	static const char *const roundings[] = {"{rn-sae}", "{rd-sae}", "{ru-sae}", "{rz-sae}"};
	const struct fields *fields = &writer->fields;

	if (kind == 'r' || kind == 'v')
		write_vector(writer, writer->vector_size, kind == 'r' ? fields->reg : fields->vvvv);
	else if (kind == 'm' || kind == 'e' || kind == 's')
		write_rm(writer, kind != 'm');
	else if (kind == 'k' || kind == 'K' || kind == 'n')
		write_register(writer, "k",
			       kind == 'k'   ? fields->reg
			       : kind == 'K' ? fields->vvvv
					     : fields->rm);
	else if (kind == 'g' || kind == 'G')
		write_general(writer, bits_at(kind == 'g' ? fields->rm : fields->reg, 0, 4),
			      fields->is_wide);
	else if (kind == 'R' || kind == 'S')
		out_string(writer->out, kind == 'R' ? roundings[fields->length] : "{sae}");
	else
		out_printf(writer->out, "%s0x%x", writer->is_intel ? "" : "$", immediate);
}

static void write_masking(const struct writer *writer)
{
	if (writer->fields.mask) {
		out_string(writer->out, " {");
		write_register(writer, "k", writer->fields.mask);
		out_char(writer->out, '}');
	}
	out_string(writer->out, writer->fields.zeroes ? " {z}" : "");
}

static const struct form *find_form(const struct fields *fields)
{
	const struct form *forms = fields->is_evex ? vector_forms : mask_forms;
	size_t count = fields->is_evex ? ARRAY_LEN(vector_forms) : ARRAY_LEN(mask_forms);

	for (const struct form *form = forms; form < forms + count; form++)
		if (form->opcode == fields->opcode && form->space == fields->space &&
		    form->names[fields->is_wide])
			return fields->is_memory && !strpbrk(form->operands, "mes") ? NULL : form;
	return NULL;
}

/* The name of a comparison's predicate, if it has one; it goes after "vpcmp". */
static const char *predicate_of(const struct form *form, u8 immediate)
{
	static const char *const names[] = {"eq", "lt", "le", NULL, "neq", "nlt", "nle"};

	return strchr(form->operands, 'p') && immediate < ARRAY_LEN(names) ? names[immediate]
									   : NULL;
}

bool read_avx512(struct bytes code, enum assembly_syntax syntax, struct instruction_text *text)
{
	struct writer writer = {.is_intel = syntax == SYNTAX_INTEL, .out = &text->operands};
	const struct fields *fields = &writer.fields;

	if (!read_fields(code, &writer.fields) || !(writer.form = find_form(fields)))
		return false;

	const char *kinds = writer.form->operands, *name = writer.form->names[fields->is_wide];
	bool rounds = fields->has_broadcast_bit && !fields->is_memory;
	u8 immediate = code.data[code.size - 1];
	const char *predicate = predicate_of(writer.form, immediate);
	unsigned length = strchr(kinds, 's') ? 0 : rounds ? LENGTH_OF_ZMM : fields->length;

	writer.vector_size = XMM_SIZE << length;
	if (length > LENGTH_OF_ZMM ||
	    (fields->has_broadcast_bit &&
	     (starts_with(name, "vmov") || !strpbrk(kinds, rounds ? "RS" : "m"))))
		return false;
	if (predicate)
		out_printf(&text->mnemonic, "vpcmp%s%s", predicate, name + strlen("vpcmp"));
	else
		out_string(&text->mnemonic, name);
	for (size_t i = 0, count = strlen(kinds); i < count; i++) {
		size_t at = writer.is_intel ? i : count - 1 - i;

		if ((strchr("RS", kinds[at]) && !rounds) || (kinds[at] == 'p' && predicate))
			continue;
		out_string(writer.out, writer.out->size ? ", " : "");
		write_operand(&writer, kinds[at], immediate);
		if (!at)
			write_masking(&writer);
	}
	return true;
}

bool is_misread_avx512(struct bytes code)
{
	struct fields fields;

	return read_fields(code, &fields) && fields.is_evex &&
	       (fields.length != LENGTH_OF_ZMM || fields.has_broadcast_bit ||
		(fields.is_memory && read_address(&fields, 1).index >= 0));
}
