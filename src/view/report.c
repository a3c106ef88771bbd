#include "view/report.h"

#include <inttypes.h>

#include "base/escape.h"
#include "view/report_text.h"
#include "view/report_trace.h"
#include "view/report_wall.h"

struct row_list {
	VEC(u32) rows;
	VEC(u32) events;
};

/* The rows and events of each table, under the number of its first event. */
struct table_plans {
	VEC(struct row_list) by_leader;
};

static void table_plans_deinit(struct table_plans *plans)
{
	vec_foreach(plan, &plans->by_leader) {
		vec_deinit(&plan->rows);
		vec_deinit(&plan->events);
	}
	vec_deinit(&plans->by_leader);
}

static u32 leader_of(const struct profile *profile, enum event_grouping grouping, u32 event)
{
	return grouping == GROUP_ALL	? 0
	       : grouping == GROUP_NONE ? event
					: profile_event(profile, event)->leader->index;
}

static struct sonde_error *plan_tables(const struct profile *profile, enum event_grouping grouping,
				       struct table_plans *plans)
{
	TRY_ALLOC(vec_extend_to(&plans->by_leader, profile->totals.count));
	for (u32 event = 0; event < profile->totals.count; event++)
		if (profile->totals.items[event].samples)
			TRY_ALLOC(vec_push(
				&plans->by_leader.items[leader_of(profile, grouping, event)].events,
				event));
	for (u32 row = 0; row < profile_row_count(profile); row++)
		TRY_ALLOC(vec_push(&plans->by_leader
					    .items[leader_of(profile, grouping,
							     profile_row(profile, row)->event)]
					    .rows,
				   row));
	return NULL;
}

static struct profile_options needs_of(struct report_cells *cells)
{
	const struct report_options *options = cells->options;
	const struct column_list *keys = &cells->layout->keys;
	bool has_graphs = options->graph.style != GRAPH_NONE;
	struct profile_options needs = {
		.has_stacks = has_graphs || options->has_children || options->is_wall,
		.has_lines = has_graphs && options->graph.key != GRAPH_BY_FUNCTION,
		.has_threads = options->is_wall,
		.is_wall = options->is_wall,
		.ignores_code_filter = true,
		.label_context = cells,
	};

	for (size_t key = 0; key < keys->count; key++) {
		needs.has_threads |= keys->items[key]->needs_threads;
		needs.has_cpus |= keys->items[key]->needs_cpus;
		needs.has_lines |= keys->items[key]->needs_lines;
		if (keys->items[key]->kind == COLUMN_OF_SAMPLE)
			needs.label = report_label_sample;
	}
	return needs;
}

static bool has_stacks(const struct recording *recording)
{
	vec_foreach(event, &recording->events.list)
		if (event_has_stacks(*event))
			return true;
	return false;
}

static void print_preface(const struct report_cells *cells, struct out *out)
{
	const struct column_list *keys = &cells->layout->keys;

	for (size_t key = 0; key < keys->count; key++) {
		const char *value = settled_value(cells, keys->items[key]);

		if (!value)
			continue;
		out_printf(out, "# %s: ", keys->items[key]->name);
		out_printable(out, value, strlen(value));
		out_char(out, '\n');
	}
	out_printf(out, "#\n# Total Lost Samples: %" PRIu64 "\n#\n",
		   loss_total(&cells->profile->session->stream.losses));
}

static struct sonde_error *print_tables(struct report_cells *cells, bool has_children,
					struct out *out)
{
	CLEANUP(table_plans_deinit) struct table_plans plans = {0};
	const struct report_options *options = cells->options;
	enum graph_order order = options->graph.order
					 ?: options->has_children ? ORDER_CALLER
								  : ORDER_CALLEE;

	TRY(plan_tables(cells->profile, options->is_wall ? GROUP_NONE : options->grouping, &plans));
	vec_foreach(plan, &plans.by_leader) {
		CLEANUP(report_table_deinit)
		struct report_table table = {
			.cells = cells,
			.events = plan->events.items,
			.event_count = plan->events.count,
			.has_children = has_children,
			.is_caller_first = order == ORDER_CALLER,
		};

		if (!table.event_count ||
		    (options->is_wall && table.events[0] != cells->profile->wall.waiting->index))
			continue;
		TRY(report_table_build(&table, plan->rows.items, plan->rows.count));
		TRY(print_table(&table, out));
	}
	return NULL;
}

struct sonde_error *report_print(struct session *session, const struct report_options *options,
				 struct out *out)
{
	CLEANUP(trace_columns_deinit) struct trace_columns trace = {.session = session};
	struct report_layout layout;
	AUTO(profile) struct profile *profile = NULL;
	CLEANUP(report_cells_deinit)
	struct report_cells cells = {.options = options, .layout = &layout};

	TRY(session_look_ahead(session));

	bool has_children = options->has_children && has_stacks(session_recording(session));

	TRY(report_layout_init(&layout, options, has_children, &trace));

	struct profile_options needs = needs_of(&cells);

	TRY(profile_create(session, &needs, &profile));
	if (!session->sample_count)
		return error_new("%s has no samples%s", session->reader->path,
				 session->reader->counts.by_type[PERF_RECORD_SAMPLE]
					 ? " at the times and CPUs asked for"
					 : "");

	cells.profile = profile;
	cells.has_graphs =
		options->graph.style != GRAPH_NONE && has_stacks(session_recording(session));
	if (!options->is_quiet)
		print_preface(&cells, out);
	if (options->is_wall && !options->is_quiet)
		TRY(print_thread_times(profile, out));
	TRY(print_tables(&cells, has_children, out));
	return options->is_wall && !options->is_quiet
		       ? print_wakers(profile, options->graph.least_percent, out)
		       : NULL;
}
