/* The code that an entry covers. */
#pragma once

#include "dwarf/die.h"

struct range_reader {
	u64 start, end; /* of the range just read, which may be empty */
	const struct unit *unit;
	struct cursor cursor;
	u64 base;
	enum {
		RANGES_DONE,
		RANGES_ONE,
		RANGES_PAIRS, /* .debug_ranges */
		RANGES_LIST,  /* .debug_rnglists */
	} state;
};

struct range_reader die_ranges(const struct die *die);

/* Gives the ranges in the compiler's order, without those of discarded code. */
bool range_next(struct range_reader *reader);

/* For lists of locations, whose entries begin as those of ranges do. False at the list's end. */
bool range_read_pair(struct range_reader *reader);

/* Reads what follows a DW_RLE_ code. False if it only changes the base, or fails the cursor. */
bool range_read_entry(struct range_reader *reader, u8 kind);

/* Adds each of the entry's ranges under one number. */
MUST_USE struct sonde_error *range_map_add_die(struct range_map *map, const struct die *die,
					       u32 value);

/* Where a function or an inlined call is entered. False if it has no code. */
MUST_USE bool die_entry_address(const struct die *die, u64 *address);

/* A cursor at the list that an attribute names, by offset or by index from `base`. */
struct cursor list_cursor(const struct attribute *attribute, struct bytes section, u64 base);

/* An address that a list gives as an index into .debug_addr. A bad index fails the cursor. */
u64 cursor_indexed_address(struct cursor *cursor, const struct unit *unit);
