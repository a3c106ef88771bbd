/* Where a variable is when the program stops at one place. */
#pragma once

#include "dwarf/die.h"
#include "dwarf/term.h"

/* Just before the instruction, after all the statements at its address. */
#define VIEW_LAST UINT32_MAX

enum location_kind {
	LOCATION_ABSENT,
	LOCATION_MEMORY,  /* at the address that `term` gives */
	LOCATION_VALUE,	  /* it is `term`: a register, a constant or a computation */
	LOCATION_BYTES,	  /* a constant, as it would lie in memory */
	LOCATION_PIECES,  /* its parts are in several places */
	LOCATION_POINTER, /* a pointer that was optimised away, to `offset` bytes into `target` */
};

enum absence {
	ABSENT_EVERYWHERE,
	ABSENT_HERE,
	ABSENT_PARAMETER, /* a clone of the function is not passed it */
	ABSENT_FRAME,	  /* it is on the stack, and nothing says where the frame is */
	ABSENT_UNSUPPORTED,
};

struct dwarf_location {
	enum location_kind kind;
	enum absence absence;
	const struct term *term;
	struct bytes bytes;
	const struct piece *pieces;
	size_t piece_count;
	struct die target;
	s64 offset;
	/* The compiler gave one place for the whole scope, which leaves out the prologue. */
	bool is_unconditional;
	bool uses_cfa; /* which, unlike a frame pointer, is right in the prologue too */
};

/* In memory order. */
struct piece {
	u64 bit_size;
	struct dwarf_location location;
};

struct stop {
	u64 address;
	u32 view;
	struct die function; /* the out-of-line one; its unit is NULL if there is no DWARF */
	bool is_entry;	     /* of that function, so registers are as the caller left them */
	/* Gives the canonical frame address, or NULL. */
	const struct term *(*find_cfa)(void *context, u64 address);
	void *context;
	struct arena *arena;		 /* for all that is made */
	bool may_ask_callers;		 /* see call_sites.h */
	const struct outer_frame *outer; /* NULL for the frame that stopped */
};

/* Of a variable or parameter. Its absence is an answer; damage is an error. */
MUST_USE struct sonde_error *location_of(const struct die *variable, const struct stop *stop,
					 struct dwarf_location *location);

/* The same for any attribute that holds an expression or a list of them. */
MUST_USE struct sonde_error *location_from(const struct attribute *attribute,
					   const struct stop *stop,
					   struct dwarf_location *location);

MUST_USE struct sonde_error *location_evaluate(struct unit *unit, struct bytes expression,
					       const struct stop *stop,
					       struct dwarf_location *location);
