/* Picks, from a variable's list of locations, the one for a place in the program. */
#include "dwarf/location.h"

#include "dwarf/ranges.h"

struct list_reader {
	struct range_reader range;
	struct cursor views;
	/* Of the entry just read. */
	u64 start_view, end_view;
	bool is_default;
};

/* A split unit of DWARF 4 has the first few kinds of entry, with lengths of a fixed size. */
static bool next_range(struct list_reader *reader)
{
	struct range_reader *range = &reader->range;

	for (u8 kind; (kind = cursor_u8(&range->cursor)) != DW_LLE_end_of_list;) {
		if (kind == DW_LLE_default_location) {
			reader->is_default = true;
			return true;
		}
		if (kind == DW_LLE_startx_length && range->unit->version < 5) {
			range->start = cursor_indexed_address(&range->cursor, range->unit);
			range->end = range->start + cursor_u32(&range->cursor);
			return true;
		}
		/* The other kinds are those of a range list, numbered around the default. */
		if (range_read_entry(range, kind < DW_LLE_default_location ? kind : kind - 1))
			return true;
	}
	return false;
}

static bool next_entry(struct list_reader *reader, struct bytes *expression)
{
	struct range_reader *range = &reader->range;
	bool is_old = range->unit->version < 5;

	reader->is_default = false;
	if (!(is_old && !range->unit->file->is_split ? range_read_pair(range) : next_range(reader)))
		return false;
	expression->size = is_old ? cursor_u16(&range->cursor) : cursor_uleb(&range->cursor);
	expression->data = cursor_take(&range->cursor, expression->size);
	reader->start_view = cursor_uleb(&reader->views);
	reader->end_view = cursor_uleb(&reader->views);
	return !range->cursor.failed;
}

static bool holds(const struct list_reader *entry, u64 address, u64 view)
{
	u64 start = entry->range.start, end = entry->range.end;

	return (start < address || (start == address && entry->start_view <= view)) &&
	       (address < end || (address == end && view < entry->end_view));
}

/*
 * Statements that left no instruction may assign to a variable several times at one address, and
 * gcc's views tell those moments apart. The entry for the address is the next best.
 */
static struct sonde_error *pick_from_list(const struct attribute *list, u64 views_at,
					  const struct stop *stop, struct dwarf_location *location)
{
	struct unit *unit = list->unit;
	struct bytes section, expression, fallback = {0};

	TRY(debug_file_section(unit->file, unit->version < 5 ? DEBUG_LOC : DEBUG_LOCLISTS,
			       &section));

	struct list_reader reader = {
		.range = {.unit = unit,
			  .cursor = list_cursor(list, section, unit->loclists_base),
			  .base = unit->base_address},
		.views = unit_cursor(unit, section, views_at),
	};

	*location = (struct dwarf_location){.absence = ABSENT_HERE};
	while (next_entry(&reader, &expression)) {
		if (reader.is_default ? !fallback.data : holds(&reader, stop->address, VIEW_LAST))
			fallback = expression;
		if (reader.is_default || !holds(&reader, stop->address, stop->view))
			continue;
		TRY(location_evaluate(unit, expression, stop, location));
		/* gcc may name a stack slot for such a moment, and schedule the store after it. */
		if (reader.range.start == reader.range.end && location->kind == LOCATION_MEMORY &&
		    location->uses_cfa)
			*location = (struct dwarf_location){.absence = ABSENT_HERE};
		return NULL;
	}
	if (reader.range.cursor.failed)
		return unit_damaged(unit, "location list", cursor_offset(&reader.range.cursor));
	return fallback.data ? location_evaluate(unit, fallback, stop, location) : NULL;
}

static struct sonde_error *locate(const struct attribute *attribute, u64 views_at,
				  const struct stop *stop, struct dwarf_location *location)
{
	if (!attribute->data)
		return pick_from_list(attribute, views_at, stop, location);
	TRY(location_evaluate(attribute->unit, (struct bytes){attribute->data, attribute->value},
			      stop, location));
	location->is_unconditional = true;
	if (!attribute->value)
		location->absence = ABSENT_EVERYWHERE;
	return NULL;
}

struct sonde_error *location_from(const struct attribute *attribute, const struct stop *stop,
				  struct dwarf_location *location)
{
	return locate(attribute, UINT64_MAX, stop, location);
}

static struct sonde_error *locate_constant(const struct attribute *constant,
					   const struct stop *stop, struct dwarf_location *location)
{
	const char *text = attribute_string(constant);

	*location =
		(struct dwarf_location){LOCATION_BYTES, .bytes = {constant->data, constant->value}};
	if (text) {
		location->bytes = (struct bytes){(const u8 *)text, strlen(text) + 1};
	} else if (!constant->data) {
		location->kind = LOCATION_VALUE;
		TRY_ALLOC(location->term = term_leaf(stop->arena, TERM_CONSTANT, constant->value));
	}
	return NULL;
}

struct sonde_error *location_of(const struct die *variable, const struct stop *stop,
				struct dwarf_location *location)
{
	struct attribute attribute;

	if (die_inherited(variable, DW_AT_location, &attribute))
		return locate(&attribute, die_number_or(variable, DW_AT_GNU_locviews, UINT64_MAX),
			      stop, location);
	if (die_inherited(variable, DW_AT_const_value, &attribute))
		return locate_constant(&attribute, stop, location);
	*location = (struct dwarf_location){.absence = ABSENT_EVERYWHERE};
	return NULL;
}
