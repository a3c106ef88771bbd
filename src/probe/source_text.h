/* The text of a source file that DWARF names. */
#pragma once

#include "probe/target.h"

struct source_text {
	const char *path; /* as DWARF has it */
	struct out contents;
	VEC(struct span) lines;
};

/* Does nothing if it holds that file already. With -s, tries each tail of the path there first. */
MUST_USE struct sonde_error *source_text_load(struct source_text *source,
					      const struct probe_target *target, const char *path);
void source_text_deinit(struct source_text *source);

/* Counted from 1. Empty past the end. */
struct span source_text_line(const struct source_text *source, u32 line);
