/* The entries of a CFI section. Private to the folder. */
#pragma once

#include "unwind/cfi.h"

/* A function's entry (FDE), with what it takes from its common entry (CIE). */
struct cfi_entry {
	u64 start, length;
	u64 code_alignment;
	s64 data_alignment;
	u64 return_address;
	u8 pointer_encoding;
	bool is_signal_frame;
	struct cursor initial_program, program;
};

/* Reads a pointer in a DW_EH_PE_* encoding. The cursor's offsets count from the section's start. */
u64 cfi_read_pointer(const struct cfi_table *table, u64 section_address, struct cursor *cursor,
		     u8 encoding);

MUST_USE bool cfi_find_entry(struct cfi_table *table, u64 address, struct cfi_entry *entry);
