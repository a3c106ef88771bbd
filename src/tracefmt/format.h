/*
 * A tracepoint's format file. Offsets, sizes and signs are the file's own. A type's name decides
 * only what the file leaves unsaid: whether a field is a pointer, and how wide the items of an
 * array of unstated length are.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/text.h"

/* The kernel that wrote the records. */
struct trace_abi {
	u8 long_size;
	bool big_endian;
};

#define HOST_TRACE_ABI ((struct trace_abi){sizeof(long), HOST_IS_BIG_ENDIAN})

enum {
	TRACE_FORMAT_MAX_SIZE = 1 << 20,
	TRACE_FORMAT_MAX_FIELDS = 1024,
	TRACE_RECORD_MAX_SIZE = 1 << 20,
	/* A dynamic field starts with a u32: its data's length above, and its offset below. */
	TRACE_LOCATOR_SIZE = 4,
	TRACE_LOCATOR_LENGTH_SHIFT = 16,
	TRACE_LOCATOR_OFFSET_MASK = 0xffff,
};

enum field_kind {
	FIELD_INTEGER,	/* of 1, 2, 4 or 8 bytes; enums and bools too */
	FIELD_POINTER,	/* the same, declared with a '*' */
	FIELD_ARRAY,	/* with a size of 0, it runs to the end of the record */
	FIELD_OPAQUE,	/* a struct or union by value, or a size that no integer has */
	FIELD_DATA_LOC, /* a dynamic array whose offset counts from the record's start */
	FIELD_REL_LOC,	/* a dynamic array whose offset counts from the locator's end */
};

struct trace_field {
	const char *name;
	const char *type_name; /* "const char *", "struct afs_fid"; for an array, an item's */
	enum field_kind kind;
	u32 offset, size;
	u32 item_size; /* 1, 2, 4 or 8: of an array's items, or the size of a number; else 1 */
	bool is_signed;
	bool is_text;	/* an array of char, fixed or dynamic */
	bool is_common; /* in the header that all events share */
};

struct trace_format {
	const char *system, *name;
	u32 id;
	struct trace_abi abi;
	const struct trace_field *fields; /* in the file's order */
	u32 field_count;
	u32 min_size;	       /* the end of the last field */
	const char *print_fmt; /* the text after "print fmt: ", or "" */
};

/* Everything that `format` points at is allocated in `arena`. */
MUST_USE struct sonde_error *trace_format_parse(struct arena *arena, struct trace_abi abi,
						const char *system, struct span text,
						struct trace_format *format);

/* NULL if there is none. An event's own field hides a common one of the same name. */
const struct trace_field *trace_format_field(const struct trace_format *format, struct span name);

static inline bool field_is_number(const struct trace_field *field)
{
	return field->kind == FIELD_INTEGER || field->kind == FIELD_POINTER;
}

static inline bool field_is_dynamic(const struct trace_field *field)
{
	return field->kind == FIELD_DATA_LOC || field->kind == FIELD_REL_LOC;
}

/* Fails unless a record holds all of its fields, and all the data of the dynamic ones. */
MUST_USE struct sonde_error *trace_record_check(const struct trace_format *format,
						struct bytes record);

/* A field's bytes; a dynamic field's data. False if any of them lie outside the record. */
MUST_USE bool trace_field_bytes(const struct trace_format *format, const struct trace_field *field,
				struct bytes record, struct bytes *bytes);

static inline bool is_integer_size(u64 size)
{
	return size == 1 || size == 2 || size == 4 || size == 8;
}

/* An integer of 1, 2, 4 or 8 bytes, extended to 64 bits. */
static inline u64 trace_load(struct trace_abi abi, const u8 *data, unsigned size, bool is_signed)
{
	bool swap = abi.big_endian != HOST_IS_BIG_ENDIAN;

	switch (size) {
	case sizeof(u8):
		return is_signed ? (u64)(s8)*data : *data;
	case sizeof(u16): {
		u16 value = swap ? __builtin_bswap16(load_u16(data)) : load_u16(data);

		return is_signed ? (u64)(s16)value : value;
	}
	case sizeof(u32): {
		u32 value = swap ? __builtin_bswap32(load_u32(data)) : load_u32(data);

		return is_signed ? (u64)(s32)value : value;
	}
	default:
		return swap ? __builtin_bswap64(load_u64(data)) : load_u64(data);
	}
}
