#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "record/attributes.h"
#include "record/existing.h"
#include "record/host.h"
#include "record/session.h"
#include "tracefmt/tracing_data.h"

/* With `as_stored`, as the file has them: unwound, and without those that only carry BPF's data. */
static struct sonde_error *tabulate_events(const struct session *session, bool as_stored,
					   struct event_table *table)
{
	vec_foreach(event, &session->options->events.events) {
		struct perf_event_attr attr = event->attr;
		struct recorded_event *entry;

		if (!event->opened)
			return error_new("event %s counts on none of the chosen CPUs", event->name);
		if (as_stored && event->once_per_cpu)
			break;
		if (as_stored && attr_wants_unwinding(&attr))
			unwinder_rewrite_attr(&attr);
		TRY(event_table_add(table, &attr, event->name, &entry));
		entry->group_name = event->group_name;
		entry->leader = table->list.items[event->leader];
		entry->leader->group_size = entry->index - entry->leader->index + 1;
	}
	vec_foreach(counter, &session->counters.open) {
		u64 id;

		if (ioctl(counter->fd, PERF_EVENT_IOC_ID, &id))
			return error_system(errno, "cannot learn the id of an event");
		if (counter->event < table->list.count)
			TRY(event_table_add_id(table, table->list.items[counter->event], id));
	}
	return NULL;
}

/* Failure is no error, since the kernel's own copy serves for most stacks. */
static struct sonde_error *load_copier(struct session *session)
{
	AUTO(btf_types) struct btf_types *btf = NULL;
	u32 limit = attributes_stack_limit(session->options);

	if (!limit)
		return NULL;
	TRY_ALLOC(btf = btf_types_create(NULL));
	session->copier_error =
		session->options->no_bpf
			? error_new("--no-bpf was given")
			: stack_copier_init(&session->copier, btf, limit,
					    vec_last(&session->target.online.numbers) + 1);
	if (session->copier_error)
		warning(session->options->details,
			"stacks are copied by the kernel, not by BPF: %s",
			sonde_error_message(session->copier_error));
	return NULL;
}

static struct sonde_error *attach_copier(struct session *session)
{
	const struct recorded_event *page_event = vec_last(&session->events.list);

	session->collector.page_event = session->pipeline.page_event = page_event;
	vec_foreach(counter, &session->counters.open) {
		const struct perf_event_attr *attr =
			&session->events.list.items[counter->event]->attr;

		if (counter->event == page_event->index)
			TRY(stack_copier_set_output(&session->copier, counter));
		else if (attr_wants_unwinding(attr) && !attr->sample_stack_user)
			TRY(stack_copier_attach(&session->copier, counter));
	}
	return NULL;
}

static void show_details(const struct session *session)
{
	const struct warning_sink *details = session->options->details;

	vec_foreach(slot, &session->events.list) {
		const struct perf_event_attr *attr = &(*slot)->attr;

		warning(details,
			"event %s: type %" PRIu32 ", config %#" PRIx64 ", %s %" PRIu64
			", sample_type %#" PRIx64 ", flags %#" PRIx64 ", %zu descriptors",
			(*slot)->name, attr->type, (u64)attr->config,
			attr->freq ? "frequency" : "period", (u64)attr->sample_period,
			(u64)attr->sample_type, attr_flags(attr), (*slot)->ids.count);
	}
	warning(details, "%zu rings of %zu KB", session->collector.rings.count,
		session->collector.rings.items[0].ring.size >> 10);
}

static struct sonde_error *open_events(struct session *session)
{
	struct record_options *options = session->options;

	TRY(load_copier(session));
	TRY(attributes_configure(options, &session->target, session->copier.is_loaded));
	session->counters = (struct counters){
		.list = &options->events, .on_each_cpu = true, .warnings = options->warnings};
	TRY(counters_open(&session->counters, &session->target));
	if (session->counters.user_space_only)
		warning(options->notes,
			"only user space is recorded; the kernel too needs root, CAP_PERFMON or "
			"'sysctl kernel.perf_event_paranoid=1'");
	TRY(tabulate_events(session, false, &session->events));
	TRY(tabulate_events(session, true, &session->stored_events));
	TRY(collector_init(&session->collector, &session->counters, &session->events,
			   options->ring_pages));
	show_details(session);
	return session->copier.is_loaded ? attach_copier(session) : NULL;
}

static struct sonde_error *describe_tracepoints(const struct event_list *events, struct out *out)
{
	AUTO_VEC VEC(struct tracepoint_name) names = {0};

	vec_foreach(event, &events->events) {
		if (event->attr.type == PERF_TYPE_TRACEPOINT && !event->tracepoint.system)
			return error_new("event %s: name a tracepoint as SYSTEM:EVENT",
					 event->name);
		if (event->tracepoint.system)
			TRY_ALLOC(vec_push(&names, event->tracepoint));
	}
	return names.count ? tracing_data_write(&events->tracefs, names.items, names.count, out)
			   : NULL;
}

static struct description description_of(struct session *session)
{
	const struct record_options *options = session->options;

	return (struct description){
		.records = &session->batch->records,
		.trailer_size = session->events.list.items[0]->layout.trailer_size,
		.with_data_mappings = options->fields.address,
		.with_build_ids = !options->no_build_ids,
		.warnings = options->warnings,
	};
}

static bool samples_kernel(const struct event_list *events)
{
	vec_foreach(event, &events->events)
		if (!event->attr.exclude_kernel && !event->once_per_cpu)
			return true;
	return false;
}

static struct sonde_error *begin_file(struct session *session)
{
	const struct record_options *options = session->options;
	struct pipeline *pipeline = &session->pipeline;
	struct writer *writer = &pipeline->writer;
	struct description description = description_of(session);

	TRY(output_open(&session->output, options->output));
	pipeline->options = options;
	pipeline->events = &session->events;
	pipeline->copier = &session->copier;
	pipeline->unwinds = attributes_stack_limit(options);
	*writer = (struct writer){
		.fd = session->output.fd,
		.name = session->output.path,
		.is_pipe = session->output.is_pipe,
		.compression_level = options->compression_level,
		.events = &session->stored_events,
	};
	TRY(host_describe(writer, options));
	TRY(describe_tracepoints(&options->events, &writer->features[FEATURE_TRACING_DATA]));
	if (samples_kernel(&options->events)) {
		TRY(describe_kernel(&description, &writer->features[FEATURE_BUILD_ID]));
		if (!options->no_bpf_events)
			describe_bpf_programs(&description);
	}
	if (options->fields.cgroup)
		TRY(describe_cgroups(&description));
	TRY(writer_begin(writer));
	return pipeline_start(pipeline);
}

struct sonde_error *session_prepare(struct session *session)
{
	struct record_options *options = session->options;
	struct sched_param priority = {.sched_priority = options->realtime_priority};

	TRY(record_options_check(options));
	options->output = options->output ?: "perf.data";
	TRY_ALLOC(session->batch = calloc(1, sizeof(*session->batch)));
	TRY(signals_init(&session->signals));
	if (options->command)
		TRY(child_start(&session->child, options->command,
				strcmp(options->output, "-") ? STDOUT_FILENO : STDERR_FILENO));
	TRY(target_init(&session->target, &options->target, session->child.pid, options->warnings));
	TRY(open_events(session));
	TRY(begin_file(session));
	/* Only now, so that the other threads do not inherit it. */
	if (priority.sched_priority && sched_setscheduler(0, SCHED_FIFO, &priority))
		return error_system(errno, "cannot take real-time priority %d",
				    priority.sched_priority);
	return NULL;
}

struct sonde_error *session_describe_tasks(struct session *session)
{
	struct description description = description_of(session);
	struct out *records = description.records;

	session->batch->may_be_idle =
		session->target.kind == TARGET_CPUS && !session->options->all_build_ids;
	TRY(describe_tasks(&description, &session->target));
	put_record_end(records, put_record_start(records, RECORD_FINISHED_INIT, 0), 0);
	return NULL;
}

void session_deinit(struct session *session)
{
	batch_destroy(session->batch);
	pipeline_deinit(&session->pipeline);
	output_deinit(&session->output);
	collector_deinit(&session->collector);
	counters_deinit(&session->counters);
	stack_copier_deinit(&session->copier);
	sonde_error_free(session->copier_error);
	event_table_deinit(&session->stored_events);
	event_table_deinit(&session->events);
	target_deinit(&session->target);
	child_deinit(&session->child);
	signals_deinit(&session->signals);
}
