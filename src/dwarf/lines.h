/* A unit's source files, and its table of lines by address. */
#pragma once

#include "dwarf/die.h"

struct source_file {
	const char *name; /* NULL for a number that stands for no file */
	u64 directory;
	const char *path; /* see line_table_path() */
};

/*
 * Optimised code has many rows at one address, one for each statement that left no instruction.
 * They are in the source's order, and gcc calls a row's place among them its view. The last one
 * describes the instruction.
 */
struct line_row {
	u64 address;
	u32 file, line, view;
	u16 column;
	bool is_statement, ends_prologue;
};

struct line_sequence {
	size_t first_row, row_count;
};

struct line_table {
	struct unit *unit;
	const char *compile_directory;
	VEC(const char *) directories;
	VEC(struct source_file) files;
	struct line_program {
		struct cursor code;
		const u8 *argument_counts;
		u8 instruction_size, line_range, opcode_base;
		s8 line_base;
		bool starts_as_statement;
	} program;

	/* These are empty until unit_lines(). */
	bool has_rows;
	VEC(struct line_row) rows;
	VEC(struct line_sequence) sequences;
	struct range_map by_address;
};

void line_table_destroy(struct line_table *table);

/* The first reads only the names of files. A unit with no table gives an empty one. */
MUST_USE struct sonde_error *unit_files(struct unit *unit, struct line_table **table);
MUST_USE struct sonde_error *unit_lines(struct unit *unit, struct line_table **result);

/* A file's name joined to its directories; NULL if there is no such file. */
MUST_USE struct sonde_error *line_table_path(struct line_table *table, u64 index,
					     const char **path);

/* The same, for an attribute such as DW_AT_decl_file that an entry has or inherits. */
MUST_USE struct sonde_error *die_file(const struct die *die, u16 name, const char **path);

/* The row that describes the instruction at an address, or NULL. */
const struct line_row *line_table_row_at(const struct line_table *table, u64 address);

/* The rows from `start` up to `end`, which lie in one function. Returns their count. */
size_t line_table_rows_in(const struct line_table *table, u64 start, u64 end,
			  const struct line_row **first);
