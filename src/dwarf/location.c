/* Picks, from a variable's list of locations, the one for a place in the program. */
#include "dwarf/location.h"

#include "dwarf/ranges.h"

struct list_reader {
	struct unit *unit;
	struct cursor cursor, views;
	u64 base;
	/* The entry just read. */
	u64 start, end, start_view, end_view;
	bool is_default;
};

static bool next_old_range(struct list_reader *reader)
{
	for (;;) {
		u64 start = cursor_uint(&reader->cursor, reader->unit->address_size);
		u64 end = cursor_uint(&reader->cursor, reader->unit->address_size);

		reader->start = reader->base + start;
		reader->end = reader->base + end;
		if (start != base_address_marker(reader->unit))
			return start || end;
		reader->base = end;
	}
}

/* A split unit of DWARF 4 has the first few kinds of entry, with lengths of a fixed size. */
static bool next_range(struct list_reader *reader)
{
	struct cursor *cursor = &reader->cursor;
	const struct unit *unit = reader->unit;

	for (;;) {
		switch (cursor_u8(cursor)) {
		case DW_LLE_end_of_list:
			return false;
		case DW_LLE_base_addressx:
			reader->base = cursor_indexed_address(cursor, unit);
			continue;
		case DW_LLE_base_address:
			reader->base = cursor_uint(cursor, unit->address_size);
			continue;
		case DW_LLE_startx_endx:
			reader->start = cursor_indexed_address(cursor, unit);
			reader->end = cursor_indexed_address(cursor, unit);
			return true;
		case DW_LLE_startx_length:
			reader->start = cursor_indexed_address(cursor, unit);
			reader->end = reader->start + (unit->version < 5 ? cursor_u32(cursor)
									 : cursor_uleb(cursor));
			return true;
		case DW_LLE_offset_pair:
			reader->start = reader->base + cursor_uleb(cursor);
			reader->end = reader->base + cursor_uleb(cursor);
			return true;
		case DW_LLE_default_location:
			reader->is_default = true;
			return true;
		case DW_LLE_start_end:
			reader->start = cursor_uint(cursor, unit->address_size);
			reader->end = cursor_uint(cursor, unit->address_size);
			return true;
		case DW_LLE_start_length:
			reader->start = cursor_uint(cursor, unit->address_size);
			reader->end = reader->start + cursor_uleb(cursor);
			return true;
		default:
			cursor_fail(cursor);
			return false;
		}
	}
}

static bool next_entry(struct list_reader *reader, struct bytes *expression)
{
	bool is_old = reader->unit->version < 5;

	reader->is_default = false;
	if (!(is_old && !reader->unit->file->is_split ? next_old_range(reader)
						      : next_range(reader)))
		return false;
	expression->size = is_old ? cursor_u16(&reader->cursor) : cursor_uleb(&reader->cursor);
	expression->data = cursor_take(&reader->cursor, expression->size);
	reader->start_view = cursor_uleb(&reader->views);
	reader->end_view = cursor_uleb(&reader->views);
	return !reader->cursor.failed;
}

static bool holds(const struct list_reader *entry, u64 address, u64 view)
{
	return (entry->start < address || (entry->start == address && entry->start_view <= view)) &&
	       (address < entry->end || (address == entry->end && view < entry->end_view));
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

	struct list_reader reader = {unit, list_cursor(list, section, unit->loclists_base),
				     unit_cursor(unit, section, views_at), unit->base_address,
				     .start = 0};

	*location = (struct dwarf_location){.absence = ABSENT_HERE};
	while (next_entry(&reader, &expression)) {
		if (reader.is_default ? !fallback.data : holds(&reader, stop->address, VIEW_LAST))
			fallback = expression;
		if (reader.is_default || !holds(&reader, stop->address, stop->view))
			continue;
		TRY(location_evaluate(unit, expression, stop, location));
		/* gcc may name a stack slot for such a moment, and schedule the store after it. */
		if (reader.start == reader.end && location->kind == LOCATION_MEMORY &&
		    location->uses_cfa)
			*location = (struct dwarf_location){.absence = ABSENT_HERE};
		return NULL;
	}
	if (reader.cursor.failed)
		return unit_damaged(unit, "location list", cursor_offset(&reader.cursor));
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
