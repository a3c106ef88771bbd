/* Which unit holds an address. .debug_aranges is quick, but clang leaves it out. */
#include "dwarf/ranges.h"

/* Adds one set of .debug_aranges, and notes its unit. One that looks wrong is passed over. */
static struct sonde_error *add_listed_ranges(struct debug_info *info, struct cursor *section,
					     bool *is_listed)
{
	u64 set_at = cursor_offset(section);
	u8 offset_size;
	struct cursor set = cursor_split_table(section, &offset_size);

	cursor_u16(&set); /* the version */

	const struct unit *unit = debug_file_unit_at(info->file, cursor_uint(&set, offset_size));
	u8 address_size = cursor_u8(&set), segment_size = cursor_u8(&set);

	if (!unit || address_size != unit->address_size || segment_size)
		return NULL;
	cursor_seek(&set, set_at + ALIGN_UP(cursor_offset(&set) - set_at, 2 * address_size));
	/* A pair of zeros may be a discarded function, so the set is read to its very end. */
	while (cursor_left(&set) >= 2U * address_size) {
		u64 start = cursor_uint(&set, address_size), size = cursor_uint(&set, address_size);
		size_t index = unit - info->file->units.items;

		if (!size || !is_live_code(info, start))
			continue;
		TRY_ALLOC(range_map_add(&info->unit_map, start, start + size, index));
		is_listed[index] = true;
	}
	return NULL;
}

static struct sonde_error *add_own_ranges(struct debug_info *info, size_t index)
{
	struct unit *unit = &info->file->units.items[index];
	struct die root;

	if (unit->type == DW_UT_type || unit->type == DW_UT_partial)
		return NULL;
	TRY(unit_root(unit, &root));
	return range_map_add_die(&info->unit_map, &root, index);
}

static struct sonde_error *build_unit_map(struct debug_info *info)
{
	struct debug_file *file = info->file;
	AUTO_FREE bool *is_listed = calloc(file->units.count + 1, sizeof(*is_listed));
	struct bytes listed = {0};

	TRY_ALLOC(is_listed);
	TRY(debug_info_tolerate(info,
				object_read_section(file->object, ".debug_aranges", &listed)));
	for (struct cursor cursor = object_cursor(file->object, listed); cursor_left(&cursor);)
		TRY(add_listed_ranges(info, &cursor, is_listed));
	for (size_t i = 0; i < file->units.count; i++)
		if (!is_listed[i])
			TRY(debug_info_tolerate(info, add_own_ranges(info, i)));
	range_map_seal(&info->unit_map);
	info->has_unit_map = true;
	return NULL;
}

struct sonde_error *debug_info_unit_for(struct debug_info *info, u64 address, struct unit **unit)
{
	if (!info->has_unit_map)
		TRY(build_unit_map(info));

	/* Where units share an inline function, the linker kept the first one's code. */
	u32 index = range_map_lowest(&info->unit_map, address);

	*unit = index == RANGE_NONE ? NULL : &info->file->units.items[index];
	return NULL;
}
