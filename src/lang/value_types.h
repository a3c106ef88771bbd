/* Making and combining the types of values. After a failure these give `value_none`. */
#pragma once

#include "lang/compiler.h"

enum {
	VALUE_MAX_SIZE = 1 << 30
};

extern const struct value_type value_none;

const struct value_type *integer_type(unsigned width, bool is_signed);

static inline const struct value_type *s64_type(void)
{
	return integer_type(sizeof(s64), true);
}

static inline const struct value_type *u64_type(void)
{
	return integer_type(sizeof(u64), false);
}

static inline bool is_number(const struct value_type *type)
{
	return type->kind == VALUE_INTEGER || type->kind == VALUE_POINTER;
}

static inline unsigned word_size(const struct compiler *compiler)
{
	return compiler->program->types.word_size;
}

/* A lasting copy, with its size rounded up to whole words. */
const struct value_type *make_type(struct compiler *compiler, struct value_type type);

const struct value_type *styled_type(struct compiler *compiler, const struct value_type *integer,
				     enum integer_style style);
const struct value_type *pointer_type(struct compiler *compiler, const struct type *target,
				      enum pointer_space space);

/* Holds `characters` and a zero byte. */
const struct value_type *string_type(struct compiler *compiler, u32 characters, u32 declared);
const struct value_type *memory_type(struct compiler *compiler, u32 length);

/* Takes over `fields`, whose types are set, and lays them out in order. */
const struct value_type *tuple_type(struct compiler *compiler, struct source_range range,
				    struct value_field *fields, u32 count);

/* The least type that holds values of both; `known` itself if that will do; NULL if none does. */
const struct value_type *join_types(struct compiler *compiler, struct source_range range,
				    const struct value_type *known, const struct value_type *other);

/* For messages: "int64", "a string", "struct sock *". */
struct type_name describe_type(const struct value_type *type);
