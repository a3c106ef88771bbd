#include "dwarf/call_sites.h"

enum {
	CALL_SITES_MAX = 8,
	DISTANCE_MAX = 2,
	STACK_POINTER = 7,
	ADDRESS_SIZE = 8,
};

/* At a function's entry, a call has changed no register but the stack pointer. */
const struct term *stop_register(const struct stop *stop, u64 number)
{
	if (stop->outer && number == STACK_POINTER)
		return stop->outer->stack_pointer;
	if (stop->outer && stop->outer->distance > 1)
		return NULL;
	return term_leaf(stop->arena, TERM_REGISTER, number);
}

/* DWARF 4 has GNU's names for the same things. */
static bool either_attribute(const struct die *die, u16 name, u16 gnu_name,
			     struct attribute *attribute)
{
	return die_attribute(die, name, attribute) || die_attribute(die, gnu_name, attribute);
}

static bool is_call_of(const struct die *die, const struct die *function)
{
	struct attribute attribute;
	struct die callee;

	return (die_tag(die) == DW_TAG_call_site || die_tag(die) == DW_TAG_GNU_call_site) &&
	       either_attribute(die, DW_AT_call_origin, DW_AT_abstract_origin, &attribute) &&
	       attribute_target(&attribute, &callee) && die_is(&callee, function);
}

static bool describes(const struct die *die, struct passed_parameter parameter)
{
	struct attribute attribute;
	struct die entry;

	if (!parameter.entry)
		return die_attribute(die, DW_AT_location, &attribute) && attribute.data &&
		       attribute.value == 1 && *attribute.data == parameter.register_operation;
	return either_attribute(die, DW_AT_call_parameter, DW_AT_abstract_origin, &attribute) &&
	       attribute_target(&attribute, &entry) && entry.offset == parameter.entry;
}

/* Gives `caller` the call's address. The value is NULL if the call does not tell it. */
static struct sonde_error *value_at_call(const struct die *call, struct passed_parameter parameter,
					 struct stop *caller, const struct term **value)
{
	struct dwarf_location location = {0};
	struct attribute attribute;

	*value = NULL;
	if (either_attribute(call, DW_AT_call_tail_call, DW_AT_GNU_tail_call, &attribute) ||
	    !either_attribute(call, DW_AT_call_return_pc, DW_AT_low_pc, &attribute) ||
	    !attribute_address(&attribute, &caller->address))
		return NULL;
	caller->address--;
	for (struct die_walk walk = die_walk_below(call); die_walk_next_child(&walk);) {
		if (!describes(&walk.die, parameter))
			continue;
		if (either_attribute(&walk.die, DW_AT_call_value, DW_AT_GNU_call_site_value,
				     &attribute))
			TRY(location_from(&attribute, caller, &location));
		break;
	}
	/* Here an expression gives the value itself, and not its address. */
	*value = location.kind == LOCATION_MEMORY ? location.term : NULL;
	return NULL;
}

struct sonde_error *value_from_call_sites(const struct stop *stop, const struct term *cfa,
					  struct passed_parameter parameter,
					  const struct term **value)
{
	struct arena *arena = stop->arena;
	struct outer_frame frame = {stop->outer ? stop->outer->distance + 1 : 1, cfa};
	struct stop caller = *stop;
	unsigned count = 0;
	struct die root;

	*value = NULL;
	if (!stop->function.unit || frame.distance > DISTANCE_MAX)
		return NULL;
	caller.outer = &frame;
	caller.is_entry = false;
	caller.view = VIEW_LAST;
	TRY(unit_root(stop->function.unit, &root));

	const struct term *return_address =
		term_load(arena, term_plus(arena, cfa, -(u64)ADDRESS_SIZE), ADDRESS_SIZE);
	const struct term *choice =
		term_load(arena, term_leaf(arena, TERM_CONSTANT, 0), ADDRESS_SIZE);
	struct die_walk walk = die_walk_below(&root);

	while (die_walk_next(&walk)) {
		const struct term *passed = NULL;
		struct attribute ignored;

		if (die_tag(&walk.die) == DW_TAG_subprogram &&
		    die_attribute(&walk.die, DW_AT_frame_base, &ignored))
			caller.function = walk.die;
		if (!is_call_of(&walk.die, &stop->function))
			continue;
		if (++count <= CALL_SITES_MAX)
			TRY(value_at_call(&walk.die, parameter, &caller, &passed));
		if (!passed)
			return NULL;

		const struct term *is_this_call =
			term_binary(arena, DW_OP_eq, false, return_address,
				    term_leaf(arena, TERM_ADDRESS, caller.address + 1));

		TRY_ALLOC(choice = term_choice(arena, is_this_call, passed, choice));
	}
	*value = count ? choice : NULL;
	return die_walk_error(&walk);
}
