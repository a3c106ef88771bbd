#include "dwarf/ranges.h"

struct cursor list_cursor(const struct attribute *attribute, struct bytes section, u64 base)
{
	const struct unit *unit = attribute->unit;

	if (attribute->form != DW_FORM_rnglistx && attribute->form != DW_FORM_loclistx)
		return unit_cursor(unit, section, attribute->value);

	struct cursor cursor = unit_cursor(unit, section, base);

	cursor_take_array(&cursor, attribute->value, unit->offset_size);
	cursor_seek(&cursor, base + cursor_uint(&cursor, unit->offset_size));
	return cursor;
}

u64 cursor_indexed_address(struct cursor *cursor, const struct unit *unit)
{
	u64 address = 0;

	if (!unit_indexed_address(unit, cursor_uleb(cursor), &address))
		cursor_fail(cursor);
	return address;
}

struct range_reader die_ranges(const struct die *die)
{
	const struct unit *unit = die->unit;
	struct range_reader reader = {.unit = unit, .base = unit->base_address};
	struct attribute attribute;

	if (!die->abbrev->has_code)
		return reader;
	if (!die_attribute(die, DW_AT_ranges, &attribute)) {
		if (!die_attribute(die, DW_AT_low_pc, &attribute) ||
		    !attribute_address(&attribute, &reader.start))
			return reader;
		reader.state = RANGES_ONE;
		if (!die_attribute(die, DW_AT_high_pc, &attribute))
			reader.end = reader.start;
		else if (!attribute_address(&attribute, &reader.end))
			reader.end = reader.start + attribute.value;
	} else if (unit->version >= 5) {
		reader.state = RANGES_LIST;
		reader.cursor = list_cursor(&attribute, unit->file->sections[DEBUG_RNGLISTS],
					    unit->rnglists_base);
	} else {
		/* A skeleton's base is for its split unit alone. */
		u64 base = unit->file->is_split ? unit->rnglists_base : 0;

		reader.state = RANGES_PAIRS;
		reader.cursor = unit_cursor(unit, unit->skeleton->file->sections[DEBUG_RANGES],
					    base + attribute.value);
	}
	return reader;
}

bool range_read_pair(struct range_reader *reader)
{
	u64 base_marker = reader->unit->address_size == sizeof(u32) ? UINT32_MAX : UINT64_MAX;

	for (;;) {
		u64 start = cursor_uint(&reader->cursor, reader->unit->address_size);
		u64 end = cursor_uint(&reader->cursor, reader->unit->address_size);

		if (!start && !end)
			return false;
		if (start != base_marker) {
			reader->start = reader->base + start;
			reader->end = reader->base + end;
			return true;
		}
		reader->base = end;
	}
}

bool range_read_entry(struct range_reader *reader, u8 kind)
{
	struct cursor *cursor = &reader->cursor;
	const struct unit *unit = reader->unit;

	switch (kind) {
	case DW_RLE_base_addressx:
		reader->base = cursor_indexed_address(cursor, unit);
		return false;
	case DW_RLE_base_address:
		reader->base = cursor_uint(cursor, unit->address_size);
		return false;
	case DW_RLE_startx_endx:
		reader->start = cursor_indexed_address(cursor, unit);
		reader->end = cursor_indexed_address(cursor, unit);
		return true;
	case DW_RLE_startx_length:
		reader->start = cursor_indexed_address(cursor, unit);
		reader->end = reader->start + cursor_uleb(cursor);
		return true;
	case DW_RLE_offset_pair:
		reader->start = reader->base + cursor_uleb(cursor);
		reader->end = reader->base + cursor_uleb(cursor);
		return true;
	case DW_RLE_start_end:
		reader->start = cursor_uint(cursor, unit->address_size);
		reader->end = cursor_uint(cursor, unit->address_size);
		return true;
	case DW_RLE_start_length:
		reader->start = cursor_uint(cursor, unit->address_size);
		reader->end = reader->start + cursor_uleb(cursor);
		return true;
	default:
		cursor_fail(cursor);
		return false;
	}
}

static bool next_in_list(struct range_reader *reader)
{
	for (u8 kind; (kind = cursor_u8(&reader->cursor)) != DW_RLE_end_of_list;)
		if (range_read_entry(reader, kind))
			return true;
	return false;
}

bool range_next(struct range_reader *reader)
{
	while (reader->state != RANGES_DONE) {
		bool found = reader->state == RANGES_ONE ||
			     (reader->state == RANGES_PAIRS ? range_read_pair(reader)
							    : next_in_list(reader));

		found &= !reader->cursor.failed;
		if (!found || reader->state == RANGES_ONE)
			reader->state = RANGES_DONE;
		if (found && is_live_code(reader->unit->file->info, reader->start))
			return true;
	}
	return false;
}

struct sonde_error *range_map_add_die(struct range_map *map, const struct die *die, u32 value)
{
	struct range_reader ranges = die_ranges(die);

	while (range_next(&ranges))
		TRY_ALLOC(range_map_add(map, ranges.start, ranges.end, value));
	return ranges.cursor.failed ? unit_damaged(die->unit, "ranges of the entry", die->offset)
				    : NULL;
}

bool die_entry_address(const struct die *die, u64 *address)
{
	struct range_reader ranges = die_ranges(die);
	struct attribute entry;
	bool has_entry = die_attribute(die, DW_AT_entry_pc, &entry);

	if (has_entry && attribute_address(&entry, address))
		return is_live_code(die->unit->file->info, *address);
	/* The first range listed is the hot part, even where a cold part has a lower address. */
	if (!range_next(&ranges))
		return false;
	*address = ranges.start + (has_entry ? entry.value : 0);
	return true;
}
