/* The names of types and constants: the script's own first, then the usual headers', then BTF's. */
#pragma once

#include "base/suggest.h"
#include "lang/compiler.h"
#include "types/types.h"

/* `kind` is TYPE_STRUCT, TYPE_UNION, TYPE_ENUM, or TYPE_TYPEDEF for a name with no keyword. */
void scope_declare(struct compiler *compiler, struct source_range range, enum type_kind kind,
		   const char *name, struct declaration declaration);

/* A typedef that is known without asking the host, or NULL. */
const struct type *scope_local_typedef(struct compiler *compiler, struct span name);

/* Gives void after a failure. */
const struct type *scope_find_type(struct compiler *compiler, struct source_range range,
				   enum type_kind kind, const char *name);

/* Looks through typedefs, and finds the definition of what is only declared. Void on failure. */
const struct type *scope_complete(struct compiler *compiler, struct source_range range,
				  const struct type *type);

bool scope_find_constant(struct compiler *compiler, const char *name, s64 *value);
void scope_offer_constants(const struct compiler *compiler, struct suggestion *suggestion);

/* The macros of kernel and libc headers that scripts commonly use, which BTF does not hold. */
bool header_constant(const char *name, s64 *value);
void offer_header_constants(struct suggestion *suggestion);
