#include "view/flame_profile.h"

#include "object/demangle.h"

struct namer {
	struct flame_graph *graph;
	const struct profile *profile;
	struct machine *machine;
	/* By the profile's frame, and by its function: the graph's frame, or 0 until it is known.
	 */
	u32 *by_frame, *by_function;
	struct frame_list stack;
	struct out scratch;
};

static void namer_deinit(struct namer *namer)
{
	free(namer->by_frame);
	free(namer->by_function);
	vec_deinit(&namer->stack.frames);
	out_deinit(&namer->scratch);
}

static enum flame_kind kind_of(const struct frame *frame, const struct dso *dso)
{
	if (frame->is_inlined)
		return FLAME_INLINED;
	if (dso_is_kernel(dso))
		return FLAME_KERNEL;
	return dso->kind == DSO_JIT ? FLAME_JIT : FLAME_USER;
}

static struct sonde_error *add_function(struct namer *namer, const struct frame *frame, u32 *number)
{
	const char *name = machine_function_name(namer->machine, frame->function);
	const struct function *function = machine_function(namer->machine, frame->function);
	bool has_short_name = !namer->machine->options.keeps_names_mangled &&
			      demangle(&namer->scratch, function->raw_name, DEMANGLE_SHORT);

	return flame_add_frame(namer->graph, kind_of(frame, function->dso), name,
			       has_short_name ? out_text(&namer->scratch) : NULL,
			       function->dso->name, number);
}

static struct sonde_error *add_unknown(struct namer *namer, const struct dso *dso, u32 *number)
{
	const char *file = dso ? dso->short_name : "unknown";

	out_printf(&namer->scratch, file[0] == '[' ? "%s" : "[%s]", file);
	TRY_ALLOC(out_text(&namer->scratch));
	return flame_add_frame(namer->graph, FLAME_UNKNOWN, namer->scratch.data, NULL,
			       dso ? dso->name : "", number);
}

static struct sonde_error *name_frame(struct namer *namer, u32 index)
{
	const struct frame *frame = &namer->profile->frames.items[index];

	namer->scratch.size = 0;
	if (frame->function == NO_FUNCTION)
		return add_unknown(namer, frame_location(namer->profile, frame)->dso,
				   &namer->by_frame[index]);
	if (!namer->by_function[frame->function])
		TRY(add_function(namer, frame, &namer->by_function[frame->function]));
	namer->by_frame[index] = namer->by_function[frame->function];
	return NULL;
}

static struct sonde_error *descend_to_mark(struct flame_graph *graph, u32 *node,
					   enum flame_kind kind, const char *name)
{
	u32 frame;

	TRY(flame_add_frame(graph, kind, name, NULL, "", &frame));
	return flame_descend(graph, node, frame);
}

static struct sonde_error *add_row(struct namer *namer, const struct profile_row *row,
				   struct weight weight)
{
	const char *comm = tasks_comm(&namer->machine->tasks, row->comm);
	struct flame_graph *graph = namer->graph;
	u32 node = 0, thread;

	namer->stack.frames.count = 0;
	TRY(profile_append_frames(namer->profile, row, &namer->stack));
	if (!row->depth)
		TRY_ALLOC(vec_push(&namer->stack.frames,
				   profile_outer_frame(namer->profile, row->leaf)));
	TRY(descend_to_mark(graph, &node, FLAME_THREAD, comm));
	if (row->is_cut)
		TRY(descend_to_mark(graph, &node, FLAME_CUT, "[cut]"));
	for (size_t i = namer->stack.frames.count; i--;) {
		u32 frame = namer->stack.frames.items[i];

		if (unlikely(!namer->by_frame[frame]))
			TRY(name_frame(namer, frame));
		TRY(flame_descend(graph, &node, namer->by_frame[frame]));
	}
	TRY(flame_add_thread(graph, comm, row->pid, row->tid, &thread));
	return flame_count(graph, node, thread,
			   (struct flame_amount){weight.samples, weight.period});
}

struct sonde_error *flame_add_profile(struct flame_graph *graph, const struct profile *profile,
				      u32 event)
{
	struct machine *machine = profile->session->machine;
	CLEANUP(namer_deinit) struct namer namer = {graph, profile, .machine = machine};

	graph->event = profile_event(profile, event)->name;
	graph->weighs_time = event_weighs_time(profile_event(profile, event));
	namer.by_frame = calloc(profile->frames.count + 1, sizeof(u32));
	namer.by_function = calloc(machine->functions->list.count + 1, sizeof(u32));
	TRY_ALLOC(namer.by_frame && namer.by_function);
	for (u32 i = 0; i < profile_row_count(profile); i++) {
		if (profile_row(profile, i)->event == event && profile->weights.items[i].samples)
			TRY(add_row(&namer, profile_row(profile, i), profile->weights.items[i]));
	}
	return NULL;
}
