/* Fills the type model from DWARF, one type at a time as they are asked for. */
#pragma once

#include "dwarf/die.h"
#include "types/types.h"

/* Set `set` for the binary's machine, and zero the rest. It must not move once it is in use. */
struct debug_types {
	struct type_set set;
	struct intmap by_entry;
	die_list sources; /* of the types that are filled in later */
};

void debug_types_deinit(struct debug_types *types);

/* The type that an entry describes. C++'s base classes become anonymous members. */
MUST_USE struct sonde_error *debug_type_from(struct debug_types *types, const struct die *die,
					     const struct type **type);

/* The type of a variable, or the one that a function returns. */
MUST_USE struct sonde_error *debug_type_of(struct debug_types *types, const struct die *die,
					   const struct type **type);
