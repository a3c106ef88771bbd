/*
 * Debugging information entries: the tree of functions, variables and types in a unit. What is
 * absent and what is unreadable look alike here, except to a walk, which reports damage.
 */
#pragma once

#include "dwarf/abbrev.h"

struct die {
	struct unit *unit;
	const struct abbrev *abbrev;
	u64 offset, attributes_at; /* in .debug_info */
};

struct attribute {
	struct unit *unit;
	u16 form;
	u64 value;	/* as stored: a number, offset or index; the size of a block */
	const u8 *data; /* of a block or an inline string; otherwise NULL */
};

static inline u16 die_tag(const struct die *die)
{
	return die->abbrev->tag;
}

static inline bool die_is(const struct die *a, const struct die *b)
{
	return a->unit == b->unit && a->offset == b->offset;
}

/* A number that no other entry of the same debug_info has. */
static inline u64 die_key(const struct die *die)
{
	return (uintptr_t)(die->unit->file->sections[DEBUG_INFO].data + die->offset);
}

/* The unit must be prepared. */
MUST_USE bool die_read(struct unit *unit, u64 offset, struct die *die);

/* Prepares the unit, and gives its top entry. */
MUST_USE struct sonde_error *unit_root(struct unit *unit, struct die *root);

enum language {
	LANGUAGE_OTHER,
	LANGUAGE_C,
	LANGUAGE_CXX,
};

enum language unit_language(struct unit *unit);
bool unit_is_from_gcc(struct unit *unit);

/* Reads a value of any form but DW_FORM_implicit_const. */
void attribute_read(struct unit *unit, struct cursor *cursor, u64 form,
		    struct attribute *attribute);

/* These fail, or give NULL, if the attribute is of another class. */
const char *attribute_string(const struct attribute *attribute);
MUST_USE bool attribute_address(const struct attribute *attribute, u64 *address);
MUST_USE bool attribute_target(const struct attribute *attribute, struct die *target);

/* An item of .debug_addr. */
MUST_USE bool unit_indexed_address(const struct unit *unit, u64 index, u64 *address);

/* The entry's own attributes. */
MUST_USE bool die_attribute(const struct die *die, u16 name, struct attribute *attribute);
MUST_USE bool die_target(const struct die *die, u16 name, struct die *target);
const char *die_string(const struct die *die, u16 name);
u64 die_number_or(const struct die *die, u16 name, u64 fallback);

/*
 * An entry inherits from its abstract origin, and a definition from its declaration. This finds
 * the first in that chain that has the attribute.
 */
MUST_USE bool die_inherited(const struct die *die, u16 name, struct attribute *attribute);
const char *die_name(const struct die *die);
const char *die_linkage_name(const struct die *die);

/* The end of that chain. */
struct die die_declaration(const struct die *die);

/* Visits all that lies below an entry, parents first. */
struct die_walk {
	struct die die;
	u32 depth; /* of `die`; 1 for a child */
	bool skips_children;
	struct cursor cursor;
};

struct die_walk die_walk_below(const struct die *parent);

/* False at the end, or at damage. Set skips_children first to pass over what `die` holds. */
bool die_walk_next(struct die_walk *walk);

/* The same, for the children alone. */
bool die_walk_next_child(struct die_walk *walk);

/* Once a walk is over: NULL, or the damage that ended it. */
MUST_USE struct sonde_error *die_walk_error(const struct die_walk *walk);

typedef VEC(struct die) die_list;

/* The entries that enclose this one, outermost first, without the unit's root. */
MUST_USE struct sonde_error *die_ancestors(const struct die *die, die_list *ancestors);
