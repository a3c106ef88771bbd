#include "trace/locations.h"

#include "machine/names.h"

struct sonde_error *name_location(struct machine *machine, u32 number, struct named_address *named)
{
	TRY(machine_look_up(machine, number, DETAIL_SYMBOL));

	const struct location *location = machine_location(machine, number);

	if (!location->dso)
		return NULL;
	named->file = location->dso->name;
	if (location->function == NO_FUNCTION) {
		location->dso->unnamed_samples++;
		return NULL;
	}
	named->offset = location->symbol_offset;
	named->symbol = machine_function_name(machine, location->function);
	return NULL;
}

struct sonde_error *name_location_frames(struct machine *machine, u32 number, u64 address,
					 struct named_stack *stack)
{
	struct named_address outer = {.address = address};

	TRY(name_location(machine, number, &outer));
	TRY(machine_look_up(machine, number, DETAIL_INLINES));

	const struct location *location = machine_location(machine, number);

	for (u32 i = 0; i < location_inline_count(location); i++) {
		struct named_address inner = {address, .file = outer.file, .is_inlined = true};
		u32 function;

		TRY(machine_inlined_function(machine, location, i, &function));
		inner.symbol = machine_function_name(machine, function);
		TRY_ALLOC(vec_push(&stack->frames, inner));
	}
	TRY_ALLOC(vec_push(&stack->frames, outer));
	return NULL;
}
