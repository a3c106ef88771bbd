/* Where the members of structs and unions lie: laying them out, finding them, reading them. */
#include "base/suggest.h"
#include "types/types.h"

enum {
	/* Anonymous members looked into by one search; damaged types could make it endless. */
	SEARCH_BUDGET = 1 << 16,
	ALIGNMENT_MAX = 16,
};

/* Keeps every offset in bits, and every sum of two, within 64 bits. */
#define RECORD_SIZE_MAX (1ULL << 48)

static unsigned alignment_at(const struct type *type, int depth)
{
	type = type_resolve(type);
	if (type->alignment)
		return type->alignment;
	if (depth == TYPE_DEPTH_MAX)
		return 1;
	if (type->kind == TYPE_ARRAY)
		return alignment_at(type->target, depth + 1);
	if (!type_is_record(type))
		return type->size ? MIN(type->size & -type->size, ALIGNMENT_MAX) : 1;

	unsigned alignment = 1;

	sonde_error_free(type_complete(type));
	for (u64 i = 0; i < type->count; i++) {
		const struct type_member *member = &type->members[i];
		unsigned wanted = alignment_at(member->type, depth + 1);

		/* Neither BTF nor DWARF says "packed", but a misplaced member shows it. */
		if (type->size % wanted || (!member->bit_size && member->bit_offset / 8 % wanted)) {
			alignment = 1;
			break;
		}
		alignment = MAX(alignment, wanted);
	}
	((struct type *)type)->alignment = alignment;
	return alignment;
}

unsigned type_alignment(const struct type *type)
{
	return alignment_at(type, 0);
}

static struct sonde_error *check_member(const struct type_member *member)
{
	const struct type *type = type_resolve(member->type);
	const char *name = member->name ? member->name : "(unnamed)";

	TRY(type_complete(type));
	if (type->kind == TYPE_VOID || type->kind == TYPE_FUNCTION ||
	    (type->is_incomplete && type->kind != TYPE_ARRAY))
		return error_new("member '%s' has the incomplete type %s", name,
				 type_name(type).text);
	if (type->size > RECORD_SIZE_MAX)
		return error_new("member '%s' is too large", name);
	if (member->bit_size && !type_is_integer(type))
		return error_new("bitfield '%s' is not an integer", name);
	if (member->bit_size > type->size * 8)
		return error_new("bitfield '%s' is wider than its type", name);
	return NULL;
}

static bool is_padding(const struct type_member *member)
{
	return !member->name && type_is_integer(member->type);
}

/* The first offset from `bit` on at which C lets the member start. */
static u64 place_member(const struct type_member *member, u64 bit, bool packed)
{
	u64 unit = type_alignment(member->type) * 8;

	if (!member->bit_size)
		return ALIGN_UP(bit, packed && !is_padding(member) ? 8 : unit);
	if (!packed && bit % unit + member->bit_size > member->type->size * 8)
		return ALIGN_UP(bit, unit);
	return bit;
}

struct sonde_error *type_lay_out(struct type_set *set, struct type *type,
				 const struct type_member *members, size_t count, bool packed)
{
	struct type_member *placed = arena_array(&set->arena, count + 1, sizeof(*placed));
	unsigned alignment = 1;
	u64 end = 0, kept = 0;

	TRY_ALLOC(placed);
	for (size_t i = 0; i < count; i++) {
		struct type_member member = members[i];
		u64 bits = member.bit_size;

		TRY(check_member(&member));
		member.bit_offset =
			type->kind == TYPE_UNION ? 0 : place_member(&member, end, packed);
		if (!is_padding(&member)) {
			bits = bits ? bits : type_resolve(member.type)->size * 8;
			alignment = MAX(alignment, packed ? 1 : type_alignment(member.type));
			placed[kept++] = member;
		}
		end = MAX(end, member.bit_offset + bits);
		if (end / 8 > RECORD_SIZE_MAX)
			return error_new("%s is too large", type_name(type).text);
	}
	type->members = placed;
	type->count = kept;
	type->alignment = alignment;
	type->size = ALIGN_UP((end + 7) / 8, alignment);
	type->is_incomplete = false;
	return NULL;
}

struct search {
	struct suggestion suggestion;
	struct type_member found;
	unsigned budget;
};

static struct sonde_error *search_members(struct search *search, const struct type *type,
					  u64 bit_offset, int depth)
{
	type = type_resolve(type);
	if (depth == TYPE_DEPTH_MAX || !search->budget--)
		return error_new("anonymous members nest too deeply");
	TRY(type_complete(type));
	for (u64 i = 0; i < type->count && !search->found.type; i++) {
		const struct type_member *member = &type->members[i];

		if (!member->name) {
			if (type_is_record(member->type))
				TRY(search_members(search, member->type,
						   bit_offset + member->bit_offset, depth + 1));
		} else if (!strcmp(member->name, search->suggestion.wanted)) {
			search->found = *member;
			search->found.bit_offset += bit_offset;
		} else {
			suggestion_offer(&search->suggestion, member->name);
		}
	}
	return NULL;
}

struct sonde_error *type_find_member(const struct type *type, const char *name,
				     struct type_member *member)
{
	struct search search = {.suggestion = {.wanted = name}, .budget = SEARCH_BUDGET};

	if (!type_is_record(type))
		return error_new("%s is not a struct or a union, so it has no member '%s'",
				 type_name(type).text, name);
	TRY(search_members(&search, type, 0, 0));
	*member = search.found;
	if (member->type)
		return NULL;
	if (type_resolve(type)->is_incomplete)
		return error_new("%s is declared but not defined, so it has no member '%s'",
				 type_name(type).text, name);
	return error_new("%s has no member '%s'%s", type_name(type).text, name,
			 suggestion_text(&search.suggestion).text);
}

static u64 member_bits(const struct type_member *member)
{
	return member->bit_size ? member->bit_size : MIN(member->type->size, RECORD_SIZE_MAX) * 8;
}

bool type_member_window(const struct type_member *member, bool big_endian,
			struct bit_window *window)
{
	u64 bits = member_bits(member), first = member->bit_offset / 8;

	/* An aligned load cannot run past the end of an ordinary struct, so those come first. */
	for (int aligned = 1; aligned >= 0 && bits; aligned--) {
		for (unsigned size = 1; size <= sizeof(u64); size *= 2) {
			u64 offset = aligned && member->bit_size ? first / size * size : first;
			unsigned before = member->bit_offset - offset * 8;

			if (before + bits > size * 8)
				continue;
			*window = (struct bit_window){
				offset, size, big_endian ? size * 8 - before - bits : before, bits};
			return true;
		}
	}
	return false;
}

bool type_member_read(const struct type_member *member, struct bytes record, bool big_endian,
		      u64 *value)
{
	u64 bits = member_bits(member), start = member->bit_offset, result = 0;

	if (!bits || bits > 64 || start / 8 >= record.size || (start + bits + 7) / 8 > record.size)
		return false;
	for (u64 done = 0; done < bits;) {
		unsigned before = (start + done) % 8, taken = MIN(8 - before, bits - done);
		unsigned byte = record.data[(start + done) / 8];
		u64 part = byte >> (big_endian ? 8 - before - taken : before) & ((1U << taken) - 1);

		result = big_endian ? result << taken | part : result | part << done;
		done += taken;
	}
	if (type_is_signed(member->type) && bits < 64 && result >> (bits - 1))
		result |= UINT64_MAX << bits;
	*value = result;
	return true;
}
