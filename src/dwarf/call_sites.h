/* Values that a function is not given, or has lost, but that the calls to it describe. */
#pragma once

#include "dwarf/location.h"

/* A frame further out than the one that stopped, on x86-64. */
struct outer_frame {
	unsigned distance; /* 1 for the caller of a function that has just been entered */
	const struct term *stack_pointer;
};

/* A parameter, by its entry's offset in .debug_info or, if that is 0, by its register. */
struct passed_parameter {
	u64 entry;
	u8 register_operation; /* DW_OP_reg0 and so on */
};

/*
 * A term that picks the call by the return address below `cfa`. It loads from address 0, and so
 * fails, if the call is none of this unit's. NULL unless all of those describe the value.
 */
MUST_USE struct sonde_error *value_from_call_sites(const struct stop *stop, const struct term *cfa,
						   struct passed_parameter parameter,
						   const struct term **value);

/* A register as it is in the stop's frame; NULL if that is not known. */
const struct term *stop_register(const struct stop *stop, u64 number);
