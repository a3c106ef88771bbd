#include "library/frames.h"

static struct build_id build_id_of(struct dso *dso)
{
	if (dso->query.build_id.size || dso->kind != DSO_FILE || !dso_binary(dso))
		return dso->query.build_id;
	return binary_object(dso_binary(dso))->build_id;
}

static struct sonde_error *make_module(struct frame_table *table, struct dso *dso)
{
	struct sonde_module *module = arena_new(&table->arena, struct sonde_module);
	const struct sonde_error *failure = dso->kind == DSO_KSYMBOL ? NULL : dso_failure(dso);
	struct build_id id = build_id_of(dso);

	TRY_ALLOC(module);
	module->path = dso->name;
	module->problem = failure ? sonde_error_message(failure) : NULL;
	module->kind = dso->kind == DSO_FILE ? SONDE_MODULE_FILE
		       : dso_is_kernel(dso)  ? SONDE_MODULE_KERNEL
					     : SONDE_MODULE_MEMORY;
	if (id.size)
		TRY_ALLOC(module->build_id = arena_strdup(&table->arena, build_id_text(&id).hex));
	table->by_dso.items[dso->index] = module;
	return NULL;
}

/* Sets what all the frames of a location have in common. */
static struct sonde_error *describe_place(struct frame_table *table,
					  const struct location *location,
					  struct sonde_frame *frame)
{
	struct dso *dso = location->dso;

	*frame = (struct sonde_frame){.status = SONDE_UNNAMED_NOT_MAPPED};
	if (!dso)
		return NULL;
	TRY_ALLOC(vec_extend_to(&table->by_dso, dso->index + 1));
	if (!table->by_dso.items[dso->index])
		TRY(make_module(table, dso));
	frame->module = table->by_dso.items[dso->index];
	frame->module_offset = location->offset;
	if (location->function == NO_FUNCTION) {
		frame->status =
			frame->module->problem ? SONDE_UNNAMED_NO_FILE : SONDE_UNNAMED_NO_SYMBOL;
	} else {
		frame->status = SONDE_NAMED;
		frame->symbol_offset = location->symbol_offset;
	}
	return NULL;
}

/* `depth` counts the location's frames from the innermost. */
static struct sonde_error *name_frame(struct machine *machine, const struct location *location,
				      u32 depth, struct sonde_frame *frame)
{
	u32 function = location->function;

	frame->is_inlined = depth < location_inline_count(location);
	if (frame->is_inlined)
		TRY(machine_inlined_function(machine, location, depth, &function));
	if (function != NO_FUNCTION) {
		frame->function = machine_function_name(machine, function);
		frame->symbol = machine_function(machine, function)->raw_name;
		frame->function_id = function + 1;
	}
	if (location->known == DETAIL_LINES && depth < location->source.count) {
		frame->file = location->source.frames[depth].file;
		frame->line = location->source.frames[depth].line;
	}
	return NULL;
}

struct sonde_error *frame_table_add(struct frame_table *table, u32 number)
{
	const struct location *location = machine_location(table->machine, number);
	struct sonde_frame place;

	TRY(machine_look_up(table->machine, number, table->detail));
	TRY(describe_place(table, location, &place));

	u32 count = location_inline_count(location) + 1;
	struct sonde_frame *frames = arena_array(&table->arena, count, sizeof(*frames));

	TRY_ALLOC(frames);
	for (u32 depth = 0; depth < count; depth++) {
		frames[depth] = place;
		frames[depth].id = table->frame_count++;
		TRY(name_frame(table->machine, location, depth, &frames[depth]));
	}
	table->by_location.items[number] =
		(struct frame_run){frames, count, place.module && place.status != SONDE_NAMED};
	return NULL;
}

void frame_table_deinit(struct frame_table *table)
{
	vec_deinit(&table->by_location);
	vec_deinit(&table->by_dso);
	arena_deinit(&table->arena);
}

const char *sonde_name_status_text(enum sonde_name_status status)
{
	static const char *const texts[] = {
		[SONDE_NAMED] = "named",
		[SONDE_UNNAMED_NOT_MAPPED] = "nothing mapped",
		[SONDE_UNNAMED_NO_FILE] = "no file",
		[SONDE_UNNAMED_NO_SYMBOL] = "no symbol",
	};

	return (size_t)status < ARRAY_LEN(texts) ? texts[status] : "unknown";
}
