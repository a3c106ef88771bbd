/* Abbreviations: the shapes of a unit's entries, digested so that most are skipped in one step. */
#pragma once

#include "dwarf/unit.h"

enum {
	ABBREV_ATTRIBUTES_MAX = 255,
	SIZE_VARIES = UINT8_MAX,
};

struct attribute_spec {
	u16 name, form;
	u16 constant_at; /* of a DW_FORM_implicit_const, from the abbreviation's declaration */
	u8 size;	 /* or SIZE_VARIES */
};

struct abbrev {
	u32 code;
	u32 declared_at; /* from the start of the table */
	u32 first_spec;
	u16 tag;
	u8 spec_count;
	u8 size; /* of all the attributes, or SIZE_VARIES */
	bool has_children, has_sibling, has_code;
};

struct abbrev_table {
	VEC(struct abbrev) abbrevs; /* by code */
	VEC(struct attribute_spec) specs;
};

/* The size of every value of a form in this unit, or SIZE_VARIES. */
u8 form_size(const struct unit *unit, u64 form);

/* Units that share a table share one copy, which their file owns. */
MUST_USE struct sonde_error *abbrev_table_for(const struct unit *unit,
					      const struct abbrev_table **table);
void abbrev_table_destroy(struct abbrev_table *table);

const struct abbrev *abbrev_search(const struct abbrev_table *table, u64 code);

/* NULL if there is none. Compilers number them from 1, with no gaps. */
static inline const struct abbrev *abbrev_find(const struct abbrev_table *table, u64 code)
{
	if (likely(code - 1 < table->abbrevs.count && table->abbrevs.items[code - 1].code == code))
		return &table->abbrevs.items[code - 1];
	return abbrev_search(table, code);
}
