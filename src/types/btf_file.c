#include "types/btf_file.h"

#include "base/cursor.h"
#include "base/file.h"
#include "base/interner.h"

enum {
	BTF_SIZE_MAX = 256 << 20,
	TYPE_WORDS = sizeof(struct btf_type) / sizeof(u32),
	SCANS_BEFORE_HASHING = 24,
};

/* What follows the record of each kind, in words: once, and for each of its items. */
static const struct {
	u8 once, each;
} trailers[BTF_KIND_ENUM64 + 1] = {
	[BTF_KIND_INT] = {1, 0},    [BTF_KIND_ARRAY] = {3, 0},	 [BTF_KIND_STRUCT] = {0, 3},
	[BTF_KIND_UNION] = {0, 3},  [BTF_KIND_ENUM] = {0, 2},	 [BTF_KIND_FUNC_PROTO] = {0, 2},
	[BTF_KIND_VAR] = {1, 0},    [BTF_KIND_DATASEC] = {0, 3}, [BTF_KIND_DECL_TAG] = {1, 0},
	[BTF_KIND_ENUM64] = {0, 3},
};

static struct sonde_error *index_types(struct btf_file *file, size_t word_count)
{
	size_t count = 0;

	/* Pages that are never reached cost nothing. */
	TRY_ALLOC(vec_reserve(&file->starts, word_count / TYPE_WORDS + 1));
	TRY_ALLOC(vec_reserve(&file->kinds, word_count / TYPE_WORDS + 1));
	for (size_t at = 0; at < word_count; count++) {
		u32 info = word_count - at >= TYPE_WORDS ? file->words[at + 1] : 0;
		unsigned kind = BTF_INFO_KIND(info);

		if (kind >= ARRAY_LEN(trailers))
			return error_new("BTF type %zu is of the unknown kind %u",
					 file->first_id + count, kind);
		file->starts.items[count] = at;
		file->kinds.items[count] = kind;
		at += TYPE_WORDS + trailers[kind].once + trailers[kind].each * BTF_INFO_VLEN(info);
		if (at > word_count)
			return error_new("BTF type %zu is cut short", file->first_id + count);
	}
	file->starts.count = file->kinds.count = count;
	return NULL;
}

/* The type section is all 32-bit words, so it converts without being understood. */
static struct sonde_error *adopt_words(struct btf_file *file, const u8 *data, size_t count,
				       bool swap)
{
	if (!swap && (uintptr_t)data % sizeof(u32) == 0) {
		file->words = (const u32 *)data;
		return NULL;
	}
	TRY_ALLOC(file->words = file->converted = calloc(count + 1, sizeof(u32)));
	for (size_t i = 0; i < count; i++) {
		u32 word = load_u32(data + i * sizeof(u32));

		file->converted[i] = swap ? __builtin_bswap32(word) : word;
	}
	return NULL;
}

struct sonde_error *btf_file_parse(struct btf_file *file, struct bytes contents)
{
	struct cursor cursor = cursor_over(contents.data, contents.size, false);
	u16 magic = cursor_u16(&cursor);

	cursor.swap = magic != BTF_MAGIC;
	if ((cursor.swap && __builtin_bswap16(magic) != BTF_MAGIC) ||
	    cursor_u8(&cursor) != BTF_VERSION)
		return error_new("not BTF, or of an unknown version");
	cursor_u8(&cursor); /* flags */

	u64 header_size = cursor_u32(&cursor);
	u32 types_offset = cursor_u32(&cursor), types_size = cursor_u32(&cursor);
	u32 strings_offset = cursor_u32(&cursor), strings_size = cursor_u32(&cursor);

	cursor_seek(&cursor, header_size + types_offset);

	const u8 *types = cursor_take(&cursor, types_size);

	cursor_seek(&cursor, header_size + strings_offset);
	file->strings = cursor_take(&cursor, strings_size);
	if (cursor.failed || (strings_size && file->strings[strings_size - 1]))
		return error_new("the BTF is cut short");
	file->strings_size = strings_size;
	file->first_id = file->base ? file->base->first_id + file->base->starts.count : 1;
	file->first_string = file->base ? file->base->strings_size : 0;
	file->big_endian = HOST_IS_BIG_ENDIAN != cursor.swap;
	TRY(adopt_words(file, types, types_size / sizeof(u32), cursor.swap));
	TRY(index_types(file, types_size / sizeof(u32)));
	file->is_loaded = true;
	return NULL;
}

struct sonde_error *btf_file_read(struct btf_file *file, const char *path)
{
	/* Linux 6.16 and later let vmlinux be mapped; before that it comes a page a read. */
	sonde_error_free(file_map(path, &file->mapping));

	struct bytes contents = file->mapping;

	if (!contents.data) {
		TRY(file_read(path, BTF_SIZE_MAX, &file->buffer));
		contents = (struct bytes){(const u8 *)file->buffer.data, file->buffer.size};
	}
	return error_wrap(btf_file_parse(file, contents), "%s", path);
}

void btf_file_deinit(struct btf_file *file)
{
	vec_deinit(&file->starts);
	vec_deinit(&file->kinds);
	intmap_deinit(&file->built);
	file_unmap(&file->mapping);
	out_deinit(&file->buffer);
	free(file->buckets);
	free(file->converted);
	*file = (struct btf_file){.module = file->module, .base = file->base, .owner = file->owner};
}

const struct btf_type *btf_file_type(const struct btf_file *file, u32 id)
{
	if (id < file->first_id)
		return file->base ? btf_file_type(file->base, id) : NULL;
	if (id - file->first_id >= file->starts.count)
		return NULL;
	return (const struct btf_type *)&file->words[file->starts.items[id - file->first_id]];
}

const char *btf_file_name(const struct btf_file *file, u32 offset)
{
	if (offset < file->first_string)
		return btf_file_name(file->base, offset);
	offset -= file->first_string;
	return offset < file->strings_size && file->strings[offset] ? &file->strings[offset] : NULL;
}

u32 btf_file_next(const struct btf_file *file, u32 kinds, u32 after)
{
	for (size_t i = after ? after + 1 - file->first_id : 0; i < file->kinds.count; i++)
		if (kinds & BTF_KIND_BIT(file->kinds.items[i]))
			return file->first_id + i;
	return 0;
}

static const char *name_at(const struct btf_file *file, size_t index)
{
	return btf_file_name(file, file->words[file->starts.items[index]]);
}

static bool matches(const struct btf_file *file, size_t index, u32 kinds, const char *name)
{
	if (!(kinds & BTF_KIND_BIT(file->kinds.items[index])))
		return false;

	const char *candidate = name_at(file, index);

	return candidate && candidate[0] == name[0] && !strcmp(candidate, name);
}

static u32 *bucket_for(const struct btf_file *file, const char *name)
{
	return &file->buckets[hash_bytes(name, strlen(name)) % file->starts.count];
}

/* Buckets and chains hold an index plus one. Without the memory for them, scanning goes on. */
static void hash_names(struct btf_file *file)
{
	file->buckets = calloc(2 * file->starts.count, sizeof(u32));
	if (!file->buckets)
		return;
	file->chain = file->buckets + file->starts.count;
	for (size_t i = file->starts.count; i-- > 0;) {
		const char *name = name_at(file, i);

		if (name) {
			u32 *bucket = bucket_for(file, name);

			file->chain[i] = *bucket;
			*bucket = i + 1;
		}
	}
}

u32 btf_file_find(struct btf_file *file, u32 kinds, const char *name)
{
	if (!file->starts.count)
		return 0;
	if (++file->scans == SCANS_BEFORE_HASHING && !file->buckets)
		hash_names(file);
	if (file->buckets) {
		for (u32 link = *bucket_for(file, name); link; link = file->chain[link - 1])
			if (matches(file, link - 1, kinds, name))
				return file->first_id + link - 1;
		return 0;
	}
	for (size_t i = 0; i < file->starts.count; i++)
		if (matches(file, i, kinds, name))
			return file->first_id + i;
	return 0;
}
