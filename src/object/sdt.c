#include "object/sdt.h"

#include "object/internal.h"

#define SDT_OWNER "stapsdt"
#define SDT_NOTE_TYPE 3

struct sonde_error *sdt_read_markers(struct object *object, struct sdt_markers *markers)
{
	const struct section *base = object_find_section(object, ".stapsdt.base");
	struct bytes bytes;
	struct note note;

	TRY(object_read_section(object, ".note.stapsdt", &bytes));
	for (struct cursor notes = object_cursor(object, bytes); cursor_left(&notes);) {
		if (!note_next(&notes, sizeof(u32), &note))
			return error_new("%s: .note.stapsdt is cut short", object->path);
		if (!note_is(&note, SDT_OWNER, SDT_NOTE_TYPE))
			continue;

		struct cursor fields = object_cursor(object, note.contents);
		struct sdt_marker marker = {.address = cursor_word(&fields, object)};
		u64 linked_base = cursor_word(&fields, object);
		u64 moved_by = base && linked_base ? base->address - linked_base : 0;

		marker.semaphore = cursor_word(&fields, object);
		marker.provider = cursor_string(&fields);
		marker.name = cursor_string(&fields);
		marker.arguments = cursor_left(&fields) ? cursor_string(&fields) : "";
		if (fields.failed)
			return error_new("%s: a note in .note.stapsdt is damaged", object->path);
		marker.address += moved_by;
		marker.semaphore += marker.semaphore ? moved_by : 0;
		TRY_ALLOC(vec_push(&markers->list, marker));
	}
	return NULL;
}

/* An operand ends at a space, unless that is within arm64's "[sp, 16]". */
bool sdt_next_operand(struct span *arguments, struct span *operand)
{
	bool is_in_brackets = false;

	*arguments = span_trim(*arguments);
	*operand = (struct span){arguments->text, 0};
	for (; arguments->length && (is_in_brackets || *arguments->text != ' ');
	     operand->length++) {
		is_in_brackets =
			*arguments->text == '[' || (is_in_brackets && *arguments->text != ']');
		*arguments = (struct span){arguments->text + 1, arguments->length - 1};
	}
	return operand->length;
}
