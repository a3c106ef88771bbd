/* The integer types that a format may name without defining them: C's, and the kernel's usual. */
#pragma once

#include "tracefmt/format.h"

struct scalar {
	u8 size;
	bool is_signed;
	bool is_bool;
	bool is_char; /* plain char, whose sign differs between kernels */
};

/* For a name such as "const unsigned long" or "__u32". False if it is not known. */
bool scalar_from_name(struct trace_abi abi, struct span name, struct scalar *scalar);

/* const, volatile and the like, which say nothing about a value. */
bool is_type_qualifier(struct span word);
