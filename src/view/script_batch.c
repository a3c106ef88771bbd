/*
 * Frames are printed a batch at a time. One frame's text is several cache misses away, each of
 * which needs the one before; those of many frames can be fetched side by side. So text waits in a
 * staging buffer with gaps where the frames belong, and the gaps are filled together.
 */
#include "view/script_printer.h"

enum {
	BATCH_GAPS = 512,
	BATCH_BYTES = 32 << 10
};

/* NULL without memory. */
static inline struct frame_gap *add_gaps(struct script_printer *printer, size_t count)
{
	if (!vec_reserve(&printer->gaps, printer->gaps.count + count))
		return NULL;
	printer->out = &printer->staged;
	printer->gaps.count += count;
	return printer->gaps.items + printer->gaps.count - count;
}

static struct sonde_error *find_texts(struct script_printer *printer)
{
	struct machine *machine = printer->session->machine;

	TRY(machine_settle(machine));
	vec_foreach(gap, &printer->gaps) {
		gap->location = machine_settled(machine, gap->location);
		if (gap->location < gap->texts->by_location.count)
			__builtin_prefetch(&gap->texts->by_location.items[gap->location]);
	}
	machine_forget_promises(machine);
	vec_foreach(gap, &printer->gaps) {
		TRY(find_frame_text(gap->texts, machine, gap->location, &gap->text));
		__builtin_prefetch(gap->text);
		__builtin_prefetch((const char *)gap->text + CACHE_LINE_SIZE);
	}
	return NULL;
}

struct sonde_error *script_fill_gaps(struct script_printer *printer)
{
	const struct out *staged = &printer->staged;
	size_t copied = 0;

	TRY(find_texts(printer));
	vec_foreach(gap, &printer->gaps) {
		if (gap->place > copied)
			out_bytes(printer->destination, staged->data + copied, gap->place - copied);
		copied = gap->place;
		print_frame_text(gap->texts, gap->text, gap->address, gap->is_first,
				 printer->destination);
		if (gap->is_sampled && gap->text->unnamed_in)
			gap->text->unnamed_in->unnamed_samples++;
	}
	if (staged->size > copied)
		out_bytes(printer->destination, staged->data + copied, staged->size - copied);
	printer->gaps.count = printer->staged.size = 0;
	printer->out = printer->destination;
	return out_flush(&printer->staged);
}

struct sonde_error *script_end_record(struct script_printer *printer)
{
	return printer->gaps.count < BATCH_GAPS && printer->staged.size < BATCH_BYTES
		       ? NULL
		       : script_fill_gaps(printer);
}

struct sonde_error *script_add_leaf(struct script_printer *printer,
				    const struct event_printer *event)
{
	struct session *session = printer->session;
	const struct sample *sample = &session->stream.item.sample;
	struct frame_gap *gap;
	u32 location;

	TRY(machine_promise(session->machine, session->thread, sample_cpumode(sample), sample->ip,
			    false, &location));
	TRY_ALLOC(gap = add_gaps(printer, 1));
	*gap = (struct frame_gap){event->leaf,	     sample->ip,	   location, false,
				  !event->has_stack, printer->staged.size, NULL};
	return NULL;
}

struct sonde_error *script_add_stack(struct script_printer *printer,
				     const struct event_printer *event)
{
	const struct stack *stack = &printer->session->stack;
	struct frame_texts *texts = stack->is_unwound ? event->unwound_stack : event->stack;
	struct frame_gap *gaps;

	if (!stack->count)
		return NULL;
	TRY_ALLOC(gaps = add_gaps(printer, stack->count));
	for (u32 i = 0; i < stack->count; i++)
		gaps[i] = (struct frame_gap){texts,
					     stack->addresses[i],
					     stack->locations[i],
					     !i,
					     !i,
					     printer->staged.size,
					     NULL};
	return NULL;
}
