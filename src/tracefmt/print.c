#include "tracefmt/field_text.h"
#include "tracefmt/tracefmt.h"

/* The text between conversions is short, and a copy of a fixed size needs no call. */
static inline void out_between(struct out *out, struct span text)
{
	char *to = text.length <= FMT_TEXT_SLACK ? out_reserve(out, FMT_TEXT_SLACK) : NULL;

	if (likely(to)) {
		memcpy(to, text.text, FMT_TEXT_SLACK);
		out->size += text.length;
	} else {
		out_bytes(out, text.text, text.length);
	}
}

/* Stands in for an argument that cannot be computed. */
static void out_raw_fields(struct evaluation *evaluation, const struct trace_format *format,
			   const struct conversion *conversion)
{
	struct out *out = evaluation->out;

	out_char(out, '<');
	for (u32 i = 0; i < conversion->field_count; i++) {
		out_repeat(out, ' ', i > 0);
		out_string(out, conversion->fields[i]->name);
		out_char(out, '=');
		out_field_value(out, format, conversion->fields[i], evaluation->record);
	}
	out_string(out, conversion->field_count ? ">" : "?>");
}

static void run(struct evaluation *evaluation, const struct trace_format *format,
		const struct conversion *conversion)
{
	struct out *out = evaluation->out;

	for (;; conversion++) {
		out_between(out, conversion->text);
		if (!conversion->spec.letter)
			return;

		size_t mark = out->size;

		if (unlikely(fmt_text_size(evaluation) > FMT_MAX_TEXT)) {
			evaluation->missing = "more than 1 MB of text";
			out_string(out, "...");
			return;
		}
		fmt_convert(evaluation, conversion);
		if (unlikely(evaluation->obstacle)) {
			evaluation->missing = evaluation->missing ?: evaluation->obstacle;
			evaluation->obstacle = NULL;
			out->size = mark;
			out_raw_fields(evaluation, format, conversion);
		}
	}
}

const char *tracepoint_print(const struct sonde_tracepoint *tracepoint, struct bytes record,
			     enum sonde_text_style style, struct out *out)
{
	const struct fmt_program *program = tracepoint->programs[style];
	struct evaluation evaluation; /* too large to clear for each record */

	if (unlikely(!program)) {
		out_fields(out, &tracepoint->format, record);
		return "a print fmt that can be read";
	}
	evaluation.abi = tracepoint->format.abi;
	evaluation.record = record;
	evaluation.literals = program->literals;
	evaluation.names = tracepoint->names;
	evaluation.is_kernel_style = style == SONDE_STYLE_KERNEL;
	evaluation.out = out;
	evaluation.text_start = out->size;
	evaluation.obstacle = evaluation.missing = NULL;
	evaluation.is_breaking = false;
	for (u32 i = 0; i < program->local_count; i++)
		evaluation.locals[i] = (struct fmt_value){.space = SPACE_UNSET};
	if (program->frame_size)
		memset(evaluation.frame, 0, sizeof(evaluation.frame));
	run(&evaluation, &tracepoint->format, program->conversions);
	return evaluation.missing;
}
