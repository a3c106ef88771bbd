/* Split DWARF: finds a skeleton's unit in the binary's .dwp package, or in its own .dwo file. */
#include <stdio.h>

#include "base/text.h"
#include "dwarf/die.h"

enum {
	SECTION_NAME_MAX = 32,
	/* The GNU package format, which DWARF 5 renumbered. */
	PACKAGE_VERSION_GNU = 2,
	GNU_SECT_LOC = 5,
};

static struct sonde_error *read_split_sections(struct debug_file *file)
{
	file->is_split = true;
	for (enum debug_section section = 0; section < DEBUG_SECTION_COUNT; section++) {
		char name[SECTION_NAME_MAX];

		snprintf(name, sizeof(name), "%s.dwo", debug_section_name(section));
		TRY(object_read_section(file->object, name, &file->sections[section]));
	}
	return NULL;
}

/* DEBUG_SECTION_COUNT for one that is of no use here. */
static enum debug_section section_of_column(u32 column, bool is_gnu)
{
	if (is_gnu && column >= GNU_SECT_LOC && column != DW_SECT_STR_OFFSETS)
		return column == GNU_SECT_LOC ? DEBUG_LOC : DEBUG_SECTION_COUNT;
	switch (column) {
	case DW_SECT_INFO:
		return DEBUG_INFO;
	case DW_SECT_ABBREV:
		return DEBUG_ABBREV;
	case DW_SECT_LOCLISTS:
		return DEBUG_LOCLISTS;
	case DW_SECT_STR_OFFSETS:
		return DEBUG_STR_OFFSETS;
	case DW_SECT_RNGLISTS:
		return DEBUG_RNGLISTS;
	default:
		return DEBUG_SECTION_COUNT;
	}
}

static u32 table_item(struct cursor table, u64 index)
{
	cursor_take_array(&table, index, sizeof(u32));
	return cursor_u32(&table);
}

/* The row, counted from 1, that the package's hash table gives for a unit; or 0. */
static u32 package_row(struct cursor ids, struct cursor rows, u32 slot_count, u64 id)
{
	u32 mask = slot_count - 1, slot = id & mask, step = (id >> 32 & mask) | 1;

	for (u32 tries = 0; tries < slot_count; tries++, slot = (slot + step) & mask) {
		struct cursor at = ids;
		u32 row = table_item(rows, slot);

		cursor_take_array(&at, slot, sizeof(u64));
		if (!row || cursor_u64(&at) == id)
			return row;
	}
	return 0;
}

/* Cuts the package's sections down to one unit's share. False if it has none. */
static bool narrow_to_unit(struct debug_file *file, struct bytes index, u64 id)
{
	struct cursor cursor = object_cursor(file->object, index);
	bool is_gnu = cursor_u32(&cursor) == PACKAGE_VERSION_GNU;
	u64 column_count = cursor_u32(&cursor), unit_count = cursor_u32(&cursor);
	u64 slot_count = cursor_u32(&cursor);
	struct cursor ids = cursor_split(&cursor, slot_count * sizeof(u64));
	struct cursor rows = cursor_split(&cursor, slot_count * sizeof(u32));
	struct cursor columns = cursor_split(&cursor, column_count * sizeof(u32));
	u32 row = cursor.failed ? 0 : package_row(ids, rows, slot_count, id);

	if (!row || row > unit_count)
		return false;
	for (u64 column = 0; column < column_count; column++) {
		enum debug_section section = section_of_column(cursor_u32(&columns), is_gnu);
		u64 offset = table_item(cursor, (row - 1) * column_count + column);
		u64 size = table_item(cursor, (unit_count + row - 1) * column_count + column);

		if (section == DEBUG_SECTION_COUNT || !file->sections[section].size)
			continue;
		if (offset + size > file->sections[section].size)
			return false;
		file->sections[section] =
			(struct bytes){file->sections[section].data + offset, size};
	}
	return true;
}

static struct object *find_package(struct debug_info *info)
{
	AUTO_FREE char *path = NULL;

	pthread_mutex_lock(&info->package_lock);
	if (!info->sought_package && (path = text_printf("%s.dwp", binary_path(info->binary))))
		sonde_error_free(binary_open_companion(info->binary, path, &info->package));
	info->sought_package = true;
	pthread_mutex_unlock(&info->package_lock);
	return info->package;
}

/* A split unit has one table of each kind, and so names no bases: each is just past a header. */
static void adopt(struct unit *unit, struct unit *skeleton)
{
	u64 length_size =
		unit->offset_size == sizeof(u32) ? sizeof(u32) : sizeof(u32) + sizeof(u64);

	unit->skeleton = skeleton;
	unit->base_address = skeleton->base_address;
	if (unit->version < 5) {
		unit->rnglists_base = skeleton->rnglists_base;
		return;
	}
	unit->str_offsets_base = length_size + sizeof(u32);
	unit->rnglists_base = unit->loclists_base = length_size + 2 * sizeof(u32);
}

static struct unit *split_unit_in(struct debug_file *file)
{
	vec_foreach(unit, &file->units)
		if (unit->type != DW_UT_split_type)
			return unit;
	return NULL;
}

/* Sets skeleton->split, unless the object is a package that lacks the unit. */
static struct sonde_error *open_split_file(struct unit *skeleton, struct object *object)
{
	AUTO(debug_file) struct debug_file *file = debug_file_create(skeleton->file->info, object);
	struct bytes index;

	TRY_ALLOC(file);
	TRY(read_split_sections(file));
	TRY(object_read_section(object, ".debug_cu_index", &index));
	if (index.size && !narrow_to_unit(file, index, skeleton->id))
		return NULL;
	TRY(debug_file_scan_units(file, DW_UT_compile));

	struct unit *unit = split_unit_in(file);

	if (!unit)
		return NULL;
	adopt(unit, skeleton);
	TRY(unit_prepare(unit));
	if (unit->id == skeleton->id)
		skeleton->split = TAKE(file);
	return NULL;
}

static struct sonde_error *find_split_file(struct unit *skeleton, const char *name,
					   const char *directory)
{
	struct debug_info *info = skeleton->file->info;
	struct object *package = find_package(info);

	if (package)
		TRY(open_split_file(skeleton, package));
	if (skeleton->split)
		return NULL;

	const char *path = name[0] == '/' || !directory
				   ? name
				   : arena_printf(&skeleton->arena, "%s/%s", directory, name);

	TRY_ALLOC(path);
	if (!skeleton->split_object)
		TRY(error_wrap(binary_open_companion(info->binary, path, &skeleton->split_object),
			       "split DWARF of %s", binary_object(info->binary)->path));
	TRY(open_split_file(skeleton, skeleton->split_object));
	if (!skeleton->split)
		return error_new("%s: belongs to another build of %s", skeleton->split_object->path,
				 binary_object(info->binary)->path);
	return NULL;
}

struct sonde_error *unit_contents(struct unit *unit, struct unit **contents)
{
	struct die root;

	*contents = unit;
	TRY(unit_root(unit, &root));

	const char *name =
		die_string(&root, unit->version < 5 ? DW_AT_GNU_dwo_name : DW_AT_dwo_name);

	if (!name || unit->file->is_split)
		return NULL;
	if (!unit->split)
		TRY(find_split_file(unit, name, die_string(&root, DW_AT_comp_dir)));
	*contents = split_unit_in(unit->split);
	return NULL;
}
