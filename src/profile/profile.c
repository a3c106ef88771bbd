#include "profile/profile.h"

#include "base/workers.h"

enum {
	BATCH_WORDS = 16 << 10,
	ROW_HEAD_WORDS = sizeof(struct profile_row) / sizeof(u32)
};

/* Rows wait here to be counted a batch at a time, so that their cache misses overlap. */
struct collector {
	struct profile *profile;
	struct profile_row *row; /* the one being made */
	struct out label;
	size_t row_count, word_count;
	struct bytes rows[INTERNER_BATCH];
	u64 periods[INTERNER_BATCH];
	u32 words[BATCH_WORDS + ROW_HEAD_WORDS + MAX_STACK_FRAMES];
};

static void collector_destroy(struct collector *collector)
{
	if (collector)
		out_deinit(&collector->label);
	free(collector);
}
DEFINE_AUTO(collector)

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

	*row = (struct profile_row){.event = sample->event->index,
				    .comm = thread->comm,
				    .state = sample_thread_state(sample)};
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
	return machine_promise(session->machine, thread, sample_cpumode(sample), sample->ip, false,
			       &row->leaf);
}

static struct sonde_error *count_batch(struct collector *collector)
{
	struct profile *profile = collector->profile;
	struct machine *machine = profile->session->machine;
	u32 numbers[INTERNER_BATCH];

	TRY(machine_settle(machine));
	for (size_t i = 0; i < collector->row_count; i++) {
		struct profile_row *row = (struct profile_row *)collector->rows[i].data;

		row->leaf = machine_settled(machine, row->leaf);
		for (size_t depth = 0; depth < row->depth; depth++)
			row->locations[depth] = machine_settled(machine, row->locations[depth]);
	}
	machine_forget_promises(machine);
	TRY_ALLOC(interner_add_batch(&profile->rows, collector->rows, collector->row_count,
				     numbers) &&
		  vec_extend_to(&profile->weights, profile_row_count(profile)));
	for (size_t i = 0; i < collector->row_count; i++)
		weight_add(&profile->weights.items[numbers[i]],
			   (struct weight){collector->periods[i], 1});
	collector->row_count = collector->word_count = 0;
	return NULL;
}

static inline struct sonde_error *add_to_total(struct profile *profile, u32 event, u64 period)
{
	TRY_ALLOC(vec_extend_to(&profile->totals, event + 1));
	weight_add(&profile->totals.items[event], (struct weight){period, 1});
	return NULL;
}

static inline void add_to_batch(struct collector *collector, u64 period)
{
	size_t words = ROW_HEAD_WORDS + collector->row->depth;

	collector->rows[collector->row_count] =
		(struct bytes){(const u8 *)collector->row, words * sizeof(u32)};
	collector->periods[collector->row_count++] = period;
	collector->word_count += words;
}

static inline struct sonde_error *add_sample(struct collector *collector,
					     const struct sample *sample)
{
	struct profile *profile = collector->profile;
	struct session *session = profile->session;

	TRY(add_to_total(profile, sample->event->index, sample->period));
	if (!filter_takes_thread(&session->options->filter, session->machine, session->thread))
		return NULL;
	collector->row = (struct profile_row *)(collector->words + collector->word_count);
	TRY(describe_sample(collector, sample));
	add_to_batch(collector, sample->period);
	return collector->row_count < INTERNER_BATCH && collector->word_count < BATCH_WORDS
		       ? NULL
		       : count_batch(collector);
}

/*
 * A waker goes with the latest wait of the thread that it woke, whatever the filter says of it. It
 * needs the number of that row, so here each row is counted at once.
 */
static struct sonde_error *add_wall_sample(struct collector *collector, const struct sample *sample)
{
	struct profile *profile = collector->profile;
	struct session *session = profile->session;
	struct wall *wall = &profile->wall;
	struct profile_row *row = collector->row = (struct profile_row *)collector->words;
	u64 period;

	if (!wall->waiting)
		TRY(wall_find_events(wall, session_recording(session)));
	if (!wall_weigh(wall, sample, &period))
		return NULL;

	bool is_waker = event_is_waker(sample->event);
	u32 event = is_waker ? sample->event->index : wall->waiting->index;
	u32 waiter = is_waker ? intmap_get(&wall->last_waits, sample->address) : 0;

	TRY(add_to_total(profile, event, period));
	if (is_waker ? !waiter
		     : !filter_takes_thread(&session->options->filter, session->machine,
					    session->thread))
		return NULL;
	TRY(describe_sample(collector, sample));
	row->event = event;
	row->waiter = waiter;
	if (!row->depth)
		row->locations[row->depth++] = row->leaf;
	add_to_batch(collector, period);
	TRY(count_batch(collector));
	if (is_waker)
		intmap_remove(&wall->last_waits, sample->address);
	else if (row->state != STATE_RUNNING && row->state != STATE_RUNNABLE)
		TRY_ALLOC(intmap_put(&wall->last_waits, sample->tid,
				     interner_find(&profile->rows, row, collector->rows[0].size) +
					     1));
	return NULL;
}

static struct sonde_error *collect(struct profile *profile)
{
	AUTO(collector) struct collector *collector = calloc(1, sizeof(*collector));
	const struct stream_item *item = &profile->session->stream.item;

	TRY_ALLOC(collector);
	collector->profile = profile;
	TRY_ALLOC(interner_add(&profile->labels, "", 0) != INTERNER_NONE);
	for (;;) {
		TRY(session_next(profile->session));
		if (unlikely(!item->record.data))
			break;
		if (item->record.type == PERF_RECORD_SAMPLE)
			TRY(unlikely(profile->options.is_wall)
				    ? add_wall_sample(collector, &item->sample)
				    : add_sample(collector, &item->sample));
	}
	TRY_ALLOC(vec_extend_to(&profile->totals,
				session_recording(profile->session)->events.list.count));
	return count_batch(collector);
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
	TRY(machine_add_remark(session->machine, "[cut]", &profile->cut_location));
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
	intmap_deinit(&profile->wall.last_waits);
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
