#include "profile/profile.h"

#include "base/workers.h"

/* Reused for each sample. */
struct collector {
	struct profile *profile;
	struct profile_row *row;
	struct out label;
};

static void collector_deinit(struct collector *collector)
{
	free(collector->row);
	out_deinit(&collector->label);
}

static struct sonde_error *take_label(struct collector *collector)
{
	struct profile *profile = collector->profile;

	collector->label.size = 0;
	TRY(profile->options.label(profile->options.label_context, profile->session,
				   &collector->label));
	TRY(out_flush(&collector->label));
	collector->row->label =
		interner_add(&profile->labels, collector->label.data, collector->label.size);
	TRY_ALLOC(collector->row->label != INTERNER_NONE);
	return NULL;
}

static inline struct sonde_error *describe_sample(struct collector *collector,
						  const struct sample *sample)
{
	struct profile *profile = collector->profile;
	struct session *session = profile->session;
	const struct thread *thread = session->thread;
	struct profile_row *row = collector->row;

	*row = (struct profile_row){.event = sample->event->index, .comm = thread->comm};
	if (profile->options.has_threads) {
		row->pid = thread->pid;
		row->tid = thread->tid;
		TRY_ALLOC(intmap_put(&profile->last_comms, thread->tid, thread->comm + 1ULL));
	}
	if (profile->options.has_cpus)
		row->cpu = sample->cpu;
	if (profile->options.label)
		TRY(take_label(collector));
	if (profile->options.has_stacks && event_has_stacks(sample->event)) {
		TRY(session_take_stack(session));
		row->is_cut = session->stack.end != WALK_WHOLE;
		row->depth = session->stack.count;
		memcpy(row->locations, session->stack.locations,
		       row->depth * sizeof(*row->locations));
	}
	return machine_locate(session->machine, thread, sample_cpumode(sample), sample->ip, false,
			      &row->leaf);
}

static inline struct sonde_error *add_sample(struct collector *collector,
					     const struct sample *sample)
{
	struct profile *profile = collector->profile;
	struct session *session = profile->session;
	struct weight weight = {sample->period, 1};

	TRY_ALLOC(vec_extend_to(&profile->totals, sample->event->index + 1));
	weight_add(&profile->totals.items[sample->event->index], weight);
	if (!filter_takes_thread(&session->options->filter, session->machine, session->thread))
		return NULL;
	TRY(describe_sample(collector, sample));

	const struct profile_row *row = collector->row;
	u32 number = interner_add(&profile->rows, row,
				  sizeof(*row) + row->depth * sizeof(*row->locations));

	TRY_ALLOC(number != INTERNER_NONE && vec_extend_to(&profile->weights, number + 1));
	weight_add(&profile->weights.items[number], weight);
	return NULL;
}

static struct sonde_error *collect(struct profile *profile)
{
	CLEANUP(collector_deinit) struct collector collector = {.profile = profile};
	const struct stream_item *item = &profile->session->stream.item;

	TRY_ALLOC(collector.row = malloc(sizeof(*collector.row) + MAX_STACK_FRAMES * sizeof(u32)));
	TRY_ALLOC(interner_add(&profile->labels, "", 0) != INTERNER_NONE);
	for (;;) {
		TRY(session_next(profile->session));
		if (unlikely(!item->record.data))
			break;
		if (item->record.type == PERF_RECORD_SAMPLE)
			TRY(add_sample(&collector, &item->sample));
	}
	TRY_ALLOC(vec_extend_to(&profile->totals,
				session_recording(profile->session)->events.list.count));
	return NULL;
}

static struct sonde_error *look_up_names(struct profile *profile)
{
	struct session *session = profile->session;
	struct machine *machine = session->machine;
	AUTO_FREE u8 *details = calloc(machine->locations.count + 1, sizeof(*details));
	u8 least = profile->options.has_lines ? DETAIL_LINES : DETAIL_SYMBOL;

	TRY_ALLOC(details);
	for (u32 number = 0; number < profile_row_count(profile); number++) {
		const struct profile_row *row = profile_row(profile, number);
		const struct recorded_event *event = profile_event(profile, row->event);

		details[row->leaf] = MAX(details[row->leaf], least);
		for (const u32 *at = row->locations; at < row->locations + row->depth; at++) {
			if (details[*at] > DETAIL_SYMBOL)
				continue;
			details[*at] =
				session_shows_inlines(session, event,
						      machine_location(machine, *at)->cpumode)
					? MAX(least, DETAIL_INLINES)
					: least;
		}
	}
	return machine_look_up_many(machine, details, machine->locations.count,
				    workers_available());
}

static struct sonde_error *list_frames(struct profile *profile)
{
	struct machine *machine = profile->session->machine;

	for (u32 number = 0; number < machine->locations.count; number++) {
		const struct location *location = machine_location(machine, number);
		struct frame frame = {.location = number, .is_inlined = true};

		TRY_ALLOC(vec_push(&profile->first_frames, profile->frames.count));
		for (; frame.source < location_inline_count(location); frame.source++) {
			TRY(machine_inlined_function(machine, location, frame.source,
						     &frame.function));
			TRY_ALLOC(vec_push(&profile->frames, frame));
		}
		frame.function = location->function;
		frame.is_inlined = false;
		TRY_ALLOC(vec_push(&profile->frames, frame));
		if (profile->frames.count > INT32_MAX)
			return error_new("more than the limit of %d distinct frames", INT32_MAX);
	}
	TRY_ALLOC(vec_push(&profile->first_frames, profile->frames.count));
	return NULL;
}

static void review_leaves(struct profile *profile)
{
	struct machine *machine = profile->session->machine;
	const struct sample_filter *filter = &profile->session->options->filter;
	bool filters = filter_names_code(filter) && !profile->options.ignores_code_filter;

	for (u32 number = 0; number < profile_row_count(profile); number++) {
		const struct location *leaf =
			machine_location(machine, profile_row(profile, number)->leaf);

		if (leaf->dso && leaf->function == NO_FUNCTION)
			leaf->dso->unnamed_samples += profile->weights.items[number].samples;
		if (filters && !filter_takes_code(filter, machine, leaf->dso, leaf->function))
			profile->weights.items[number] = (struct weight){0};
	}
}

struct sonde_error *profile_create(struct session *session, const struct profile_options *options,
				   struct profile **created)
{
	AUTO(profile) struct profile *profile = calloc(1, sizeof(*profile));

	TRY_ALLOC(profile);
	profile->session = session;
	profile->options = *options;
	TRY(collect(profile));
	TRY(look_up_names(profile));
	TRY(list_frames(profile));
	review_leaves(profile);
	*created = TAKE(profile);
	return NULL;
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	interner_deinit(&profile->rows);
	interner_deinit(&profile->labels);
	vec_deinit(&profile->weights);
	vec_deinit(&profile->totals);
	intmap_deinit(&profile->last_comms);
	vec_deinit(&profile->frames);
	vec_deinit(&profile->first_frames);
	free(profile);
}

struct sonde_error *profile_append_frames(const struct profile *profile,
					  const struct profile_row *row, struct frame_list *list)
{
	const struct session *session = profile->session;
	const struct recorded_event *event = profile_event(profile, row->event);

	for (const u32 *at = row->locations; at < row->locations + row->depth; at++) {
		u32 frame = profile->first_frames.items[*at],
		    outer = profile_outer_frame(profile, *at);

		if (frame < outer &&
		    !session_shows_inlines(session, event,
					   machine_location(session->machine, *at)->cpumode))
			frame = outer;
		for (; frame <= outer; frame++)
			TRY_ALLOC(vec_push(&list->frames, frame));
	}
	return NULL;
}
