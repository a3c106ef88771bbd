/* What the parts of `script` share. */
#pragma once

#include "view/script_frames.h"

/* How one event's samples are printed. */
struct event_printer {
	bool is_ready;
	u64 fields;
	bool has_stack;
	struct frame_texts *leaf, *stack;
	struct out name; /* padded and quoted as the format wants */
};

struct script_printer {
	struct session *session;
	const struct script_options *options;
	struct out *out;
	VEC(struct event_printer) events;
	VEC(struct frame_texts *) styles;
	u64 time_origin;
	size_t data_source_width; /* the widest so far */
	struct out scratch;
};

/* The time as the options count it. */
u64 script_time(struct script_printer *printer, u64 time);
u64 script_time_of_day(const struct script_printer *printer, u64 time);

/* Prints the frames of the current sample's stack. */
MUST_USE struct sonde_error *script_print_stack(struct script_printer *printer,
						struct frame_texts *texts, struct out *out);

/* These print the current sample, whose sampled address is at `leaf`. */
MUST_USE struct sonde_error *script_text_sample(struct script_printer *printer,
						const struct event_printer *event, u32 leaf);
MUST_USE struct sonde_error *script_json_sample(struct script_printer *printer,
						const struct event_printer *event, u32 leaf);

/* These print another record. `id` is from its end; the event is NULL if it has none. */
void script_text_record(struct script_printer *printer, const struct event_printer *event,
			const struct sample *id, const char *comm);
void script_json_record(struct script_printer *printer, const struct event_printer *event,
			const struct sample *id, const char *comm);
