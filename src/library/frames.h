/* Each location as public frames, which are made once and never move. */
#pragma once

#include "library/library.h"

/* Those of one location: its inlined functions, then the function that holds them. */
struct frame_run {
	const struct sonde_frame *frames;
	u32 count; /* 0 until they are made */
	bool is_unnamed;
};

/* Set the first two members, and zero the rest. */
struct frame_table {
	struct machine *machine;
	enum name_detail detail;
	VEC(struct frame_run) by_location;
	VEC(const struct sonde_module *) by_dso;
	u32 frame_count;
	struct arena arena;
};

/* Fills in the location's entry of by_location, which must be long enough. */
MUST_USE struct sonde_error *frame_table_add(struct frame_table *table, u32 location);
void frame_table_deinit(struct frame_table *table);
