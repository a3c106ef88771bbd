/*
 * A print fmt, compiled: a list of conversions, each with the tree of its argument.
 *
 * A pointer is a number only if it points into the kernel. Any other is an offset into one of a few
 * spaces that we hold, and every read through it is checked against the end of that space.
 */
#pragma once

#include "tracefmt/format.h"

enum {
	FMT_MAX_LOCALS = 64,
	FMT_FRAME_SIZE = 256,
	FMT_MAX_WIDTH = 4096,
	FMT_MAX_TEXT = 1 << 20, /* for one record */
	/* This many bytes may be read past the end of a conversion's text, to copy it faster. */
	FMT_TEXT_SLACK = 32,
};

enum space {
	SPACE_NUMBER,
	SPACE_RECORD,
	SPACE_LITERAL,
	SPACE_OUTPUT, /* this record's text so far, at whose end helpers leave theirs */
	SPACE_FRAME,  /* local structs and unions */
	SPACE_UNSET,  /* a local variable before its first assignment */
};

struct fmt_value {
	u64 bits; /* an integer, extended as its type's sign demands, or an offset */
	u32 end;  /* where a string at this pointer ends at the latest */
	enum space space;
};

/* The names of __print_symbolic() and __print_flags(). */
struct value_names {
	const u64 *values;
	const struct fmt_value *names; /* literals */
	u32 count;
	u8 value_size;
	const char *unresolved; /* a constant whose entry had to be left out, or NULL */
};

enum node_kind {
	NODE_CONSTANT,
	NODE_UNKNOWN,
	NODE_FIELD, /* a load from the fixed part of the record, which needs no check */
	NODE_LOAD,  /* what operand 0 points at */
	NODE_STORE, /* operand 1, to where operand 0 points */
	NODE_LOCAL,
	NODE_SET_LOCAL,
	NODE_CAST,
	NODE_OFFSET, /* a pointer plus a number of bytes */
	NODE_NOT,
	NODE_LOGICAL_AND,
	NODE_LOGICAL_OR,
	NODE_CHOICE,
	NODE_SELECT, /* the item of a NODE_LIST, operand 0, that operand 1 numbers */
	NODE_CALL,
	NODE_BLOCK,
	NODE_SWITCH, /* operand 0 decides; the others are statements and labels */
	NODE_CASE,
	NODE_DEFAULT,
	NODE_BREAK,
	NODE_LIST, /* these two are local arrays, and have no value of their own */
	NODE_TABLE,
	/* Arithmetic on two integers. */
	NODE_ADD,
	NODE_SUBTRACT,
	NODE_MULTIPLY,
	NODE_DIVIDE,
	NODE_REMAINDER,
	NODE_SHIFT_LEFT,
	NODE_SHIFT_RIGHT,
	NODE_AND,
	NODE_OR,
	NODE_XOR,
	NODE_EQUAL,
	NODE_NOT_EQUAL,
	NODE_LESS,
	NODE_LESS_OR_EQUAL,
	NODE_GREATER,
	NODE_GREATER_OR_EQUAL,
};

struct evaluation;
struct node;

typedef struct fmt_value fmt_helper(struct evaluation *evaluation, const struct node *call);

struct node {
	enum node_kind kind;
	u8 size;	/* of an integer or a pointer */
	bool is_signed; /* of an integer; for a comparison, of its operands */
	u8 shift, bits; /* of a bitfield, within the `size` bytes that are loaded; else 0 */
	u32 operand_count;
	const struct node *const *operands;
	union {
		struct fmt_value constant;
		const char *obstacle; /* what NODE_UNKNOWN depends on */
		u32 offset;	      /* of a field */
		u32 slot;	      /* of a local */
		struct {
			fmt_helper *helper;
			union {
				const struct value_names *table;
				const struct fmt_program *program;
			};
		};
	};

	/* For the compiler. Trees share nodes, so they are measured as they grow. */
	const struct type *type;
	u32 height, weight;
};

enum conversion_flag {
	CONVERT_LEFT = 1,
	CONVERT_PLUS = 2,
	CONVERT_SPACE = 4,
	CONVERT_ALTERNATE = 8,
	CONVERT_ZEROS = 16,
};

enum {
	CONVERT_ABSENT = -1 /* for a width or a precision */
};

/* What follows a '%'. */
struct conversion_spec {
	char letter; /* 0 after the last conversion */
	u8 size;     /* of an integer */
	u8 flags;
	s16 width, precision;
};

/* Most conversions show one field in a plain way, and are printed without their trees. */
enum shortcut_kind {
	SHORTCUT_NONE,
	SHORTCUT_DECIMAL,
	SHORTCUT_HEX,
	SHORTCUT_POINTER,
	SHORTCUT_TEXT,
	SHORTCUT_DYNAMIC_TEXT,
};

struct shortcut {
	u8 kind; /* enum shortcut_kind */
	bool is_signed;
	union {
		u16 size; /* of fixed text */
		struct {
			u8 left_shift,
				right_shift; /* cut a number out of the 8 bytes at `offset` */
		};
	};
	u32 offset;
};

/* What a shortcut reads comes first, so that it is in one cache line. */
struct conversion {
	struct span text; /* what comes before it */
	struct conversion_spec spec;
	struct shortcut shortcut;

	const struct node *argument, *width, *precision; /* the last two for a '*', else NULL */
	const char *extension;				 /* the letters after "%p" */

	/* The fields that the argument names, to be shown if it cannot be computed. */
	const struct trace_field *const *fields;
	u32 field_count;
};

struct fmt_program {
	struct bytes literals;
	u32 local_count, frame_size;
	struct conversion conversions[]; /* the last is only text */
};
