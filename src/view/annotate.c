#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/escape.h"
#include "base/radix_sort.h"
#include "object/demangle.h"
#include "view/annotate_internal.h"

static const struct location *leaf_of(const struct profile *profile, u32 row)
{
	return machine_location(profile->session->machine, profile_row(profile, row)->leaf);
}

static struct sonde_error *sort_samples(struct annotator *annotator)
{
	const struct profile *profile = annotator->profile;
	AUTO_VEC VEC(struct keyed_item) order = {0};

	for (u32 row = 0; row < profile_row_count(profile); row++)
		if (leaf_of(profile, row)->dso)
			TRY_ALLOC(vec_push(
				&order, (struct keyed_item){leaf_of(profile, row)->offset, row}));
	TRY_ALLOC(radix_sort(order.items, order.count));
	vec_foreach(entry, &order)
		entry->key = leaf_of(profile, entry->item)->dso->index;
	TRY_ALLOC(radix_sort(order.items, order.count));
	vec_foreach(entry, &order)
		TRY_ALLOC(vec_push(&annotator->samples,
				   (struct placed_row){leaf_of(profile, entry->item)->offset,
						       entry->key, entry->item}));
	/* An end that is in no dso spares every walk a test. */
	TRY_ALLOC(vec_push(&annotator->samples, (struct placed_row){.dso = UINT32_MAX}));
	return NULL;
}

struct sonde_error *annotator_create(const struct profile *profile,
				     const struct annotate_options *options,
				     struct annotator **created)
{
	AUTO(annotator) struct annotator *annotator = calloc(1, sizeof(*annotator));
	const struct machine *machine = profile->session->machine;

	TRY_ALLOC(annotator);
	annotator->profile = profile;
	annotator->options = options;
	annotator->sources =
		(struct source_files){.prefix = options->source_prefix,
				      .stripped_directories = options->stripped_directories,
				      .root = machine->options.search.symfs};
	TRY_ALLOC(vec_extend_to(&annotator->dsos, machine->dsos.count));
	TRY(sort_samples(annotator));
	*created = TAKE(annotator);
	return NULL;
}

void annotator_destroy(struct annotator *annotator)
{
	if (!annotator)
		return;
	vec_deinit(&annotator->samples);
	vec_foreach(dso, &annotator->dsos) {
		intmap_deinit(&dso->partners);
		references_deinit(&dso->references);
	}
	vec_deinit(&annotator->dsos);
	source_files_deinit(&annotator->sources);
	for (size_t arch = 0; arch < ARRAY_LEN(annotator->arches); arch++) {
		disassembler_destroy(annotator->arches[arch].reader);
		sonde_error_free(annotator->arches[arch].failure);
	}
	kcore_destroy(annotator->kcore);
	sonde_error_free(annotator->kcore_failure);
	intmap_deinit(&annotator->short_names);
	interner_deinit(&annotator->strings);
	out_deinit(&annotator->scratch);
	out_deinit(&annotator->printable);
	free(annotator);
}

size_t request_column(const struct annotate_request *request, const struct profile *profile,
		      u32 number)
{
	const struct profile_row *row = profile_row(profile, number);
	size_t column = 0;

	if (!profile->weights.items[number].samples ||
	    (request->takes_row && !request->takes_row(request->context, row)))
		return request->event_count;
	while (column < request->event_count && request->events[column] != row->event)
		column++;
	return column;
}

const struct placed_row *annotator_samples_from(const struct annotator *annotator,
						struct code_place place)
{
	const struct placed_row *samples = annotator->samples.items;
	size_t low = 0, high = annotator->samples.count - 1;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if ((COMPARE(samples[middle].dso, place.dso->index)
			     ?: COMPARE(samples[middle].offset, place.offset)) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return &samples[low];
}

/* Valid until the next call. NULL without memory. */
static const char *printable(struct annotator *annotator, struct span text)
{
	annotator->printable.size = 0;
	out_printable(&annotator->printable, text.text, text.length);
	return out_text(&annotator->printable);
}

const char *annotator_short_name(struct annotator *annotator, const struct dso *dso,
				 const char *mangled)
{
	const char *name = intmap_get_pointer(&annotator->short_names, (uintptr_t)mangled);
	struct out *scratch = &annotator->scratch;

	if (name)
		return name;
	scratch->size = 0;
	if (annotator->profile->session->machine->options.keeps_names_mangled ||
	    dso->kind == DSO_JIT)
		out_string(scratch, mangled);
	else
		demangle(scratch, mangled, DEMANGLE_SHORT);
	if (!out_text(scratch) || !(name = printable(annotator, span_of(scratch->data))))
		return NULL;
	name = interner_string(&annotator->strings, name, annotator->printable.size);
	return name && intmap_put_pointer(&annotator->short_names, (uintptr_t)mangled, name) ? name
											     : NULL;
}

const char *draft_printable(struct draft *draft, struct span text)
{
	const char *safe = printable(draft->annotator, text);

	return safe ? arena_strdup(&draft->annotation->arena, safe) : NULL;
}

struct sonde_error *draft_note(struct draft *draft, const char *format, ...)
{
	va_list arguments;
	char *formatted;

	va_start(arguments, format);

	int length = vasprintf(&formatted, format, arguments);

	va_end(arguments);
	TRY_ALLOC(length >= 0);

	const char *note = draft_printable(draft, span_of(formatted));

	free(formatted);
	TRY_ALLOC(note);
	vec_foreach(earlier, &draft->annotation->notes)
		if (!strcmp(*earlier, note))
			return NULL;
	TRY_ALLOC(vec_push(&draft->annotation->notes, note));
	return NULL;
}

static void draft_deinit(struct draft *draft)
{
	vec_deinit(&draft->rows);
	vec_deinit(&draft->weights);
}

struct sonde_error *annotation_init(struct annotation *annotation, struct annotator *annotator,
				    struct code_place place, const struct annotate_request *request)
{
	CLEANUP(draft_deinit) struct draft draft = {annotator, request, .annotation = annotation};

	if (!place.dso)
		return error_new("nothing was mapped at %#" PRIx64, place.offset);
	TRY(code_find(annotator, place, &draft.code));
	if (!draft.code.part_count) {
		const struct sonde_error *failure = dso_failure(place.dso);

		return error_new("no function is known at %#" PRIx64 " in %s%s%s", place.offset,
				 place.dso->short_name, failure ? ": " : "",
				 failure ? sonde_error_message(failure) : "");
	}
	annotation->place = (struct code_place){place.dso, draft.code.parts[0].offset};
	annotation->event_count = request->event_count;
	TRY_ALLOC(vec_extend_to(&annotation->totals, request->event_count));
	TRY(code_load(&draft));
	annotation->name = draft.code.parts[0].name;
	TRY(draft_list_code(&draft));
	return draft_add_source(&draft);
}

void annotation_deinit(struct annotation *annotation)
{
	vec_deinit(&annotation->rows);
	vec_deinit(&annotation->weights);
	vec_deinit(&annotation->totals);
	vec_deinit(&annotation->notes);
	arena_deinit(&annotation->arena);
}

static int compare_places(const void *left, const void *right)
{
	const struct sampled_function *a = left, *b = right;

	return COMPARE(a->place.dso->index, b->place.dso->index)
		       ?: COMPARE(a->place.offset, b->place.offset);
}

static int compare_weights(const void *left, const void *right)
{
	const struct sampled_function *a = left, *b = right;

	return COMPARE(b->weight.period, a->weight.period) ?: compare_places(a, b);
}

/* A function has come up once for each of its parts. */
static void merge_parts(struct sampled_functions *functions)
{
	struct sampled_function *list = functions->list.items;
	size_t count = 0;

	vec_sort(&functions->list, compare_places);
	for (size_t at = 0; at < functions->list.count;) {
		struct sampled_function whole = list[at];

		while (++at < functions->list.count && !compare_places(&list[at], &whole)) {
			weight_add(&whole.weight, list[at].weight);
			whole.is_asked_for |= list[at].is_asked_for;
		}
		if (whole.is_asked_for)
			list[count++] = whole;
	}
	functions->list.count = count;
}

bool annotate_is_asked_for(const struct profile *profile, u32 row)
{
	struct machine *machine = profile->session->machine;
	const struct location *leaf = leaf_of(profile, row);
	struct sample_filter filter = profile->session->options->filter;
	const char *name = leaf->function == NO_FUNCTION
				   ? ""
				   : machine_function(machine, leaf->function)->raw_name;
	size_t length = hot_name_length(name);

	if (length && interner_find(&filter.symbols, name, length) != INTERNER_NONE)
		filter.symbols = (struct interner){0};
	return filter_takes_code(&filter, machine, leaf->dso, leaf->function);
}

/* Adds the function that a row is in. *added is NULL if none is known. */
static struct sonde_error *add_function(struct annotator *annotator, u32 row,
					struct sampled_functions *functions,
					struct sampled_function **added)
{
	const struct location *leaf = leaf_of(annotator->profile, row);
	struct function_code code;

	*added = NULL;
	TRY(code_find(annotator, code_place_of(leaf), &code));
	if (!code.part_count)
		return NULL;
	TRY_ALLOC(*added = vec_add(&functions->list));
	(*added)->place = (struct code_place){leaf->dso, code.parts[0].offset};
	(*added)->is_asked_for = annotate_is_asked_for(annotator->profile, row);
	return NULL;
}

static void count_outside(const struct profile *profile, u32 row,
			  struct sampled_functions *functions)
{
	if (annotate_is_asked_for(profile, row))
		weight_add(&functions->outside, profile->weights.items[row]);
}

struct sonde_error *annotator_list_functions(struct annotator *annotator,
					     const struct annotate_request *request,
					     struct sampled_functions *functions)
{
	const struct profile *profile = annotator->profile;
	struct sampled_function *last = NULL;
	u32 last_number = NO_FUNCTION;

	for (u32 row = 0; row < profile_row_count(profile); row++)
		if (!leaf_of(profile, row)->dso && !request_column(request, profile, row))
			count_outside(profile, row, functions);
	for (const struct placed_row *at = annotator->samples.items; at->dso != UINT32_MAX; at++) {
		u32 number = leaf_of(profile, at->row)->function;
		size_t column = request_column(request, profile, at->row);

		if (column == request->event_count)
			continue;
		if (number == NO_FUNCTION || number != last_number)
			TRY(add_function(annotator, at->row, functions, &last));
		last_number = number;
		if (!column && last)
			weight_add(&last->weight, profile->weights.items[at->row]);
		else if (!column)
			count_outside(profile, at->row, functions);
	}
	merge_parts(functions);
	vec_sort(&functions->list, compare_weights);
	return NULL;
}

void sampled_functions_deinit(struct sampled_functions *functions)
{
	vec_deinit(&functions->list);
}
