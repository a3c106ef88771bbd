/* The script's maps: their storage, as bpf.h describes it, and the use of plain ones. */
#include <stdio.h>

#include "bpf/lower.h"
#include "lang/aggregate.h"

enum {
	/* Room for each key's buckets, and for an epoch that user space has yet to remove. */
	BUCKETS_PER_KEY = 4,
	EPOCHS_IN_USE = 2,
	/* Whole stacks differ far more than those that frame pointers cut short. */
	WHOLE_STACKS_PER_KEY = 8,
	WHOLE_STACKS_UNASKED = 32768,
};

static bool is_array(const struct map *map)
{
	return !map->key->field_count && !map->is_cleared_live && !map->needs_keys;
}

static u32 stored_key_size(const struct map *map)
{
	if (is_array(map))
		return sizeof(u32);
	return MAX(map->key->size + WORD * (map_is_histogram(map) + map->is_cleared_live), WORD);
}

static u32 stored_value_size(const struct map *map)
{
	if (map->aggregation)
		return aggregate_size(map);
	return map->value->size + (is_array(map) ? WORD : 0);
}

u32 room_for_stacks(const struct program *program)
{
	u64 keys = program->config.max_map_keys;

	return MAX(keys, MIN(keys * WHOLE_STACKS_PER_KEY, WHOLE_STACKS_UNASKED));
}

struct bpf_map_spec script_map_spec(const struct translator *translator, const struct map *map)
{
	const struct program *program = translator->program;
	bool has_key = map->key->field_count;
	struct bpf_map_spec spec = {
		.key_size = stored_key_size(map),
		.value_size = stored_value_size(map),
		.max_entries = has_key ? program->config.max_map_keys : 1,
	};

	snprintf(spec.name, sizeof(spec.name), "at_%s", map->name + (map->name[0] == '@'));
	if (is_array(map))
		spec.type = map->aggregation ? BPF_MAP_TYPE_PERCPU_ARRAY : BPF_MAP_TYPE_ARRAY;
	else
		spec.type = map->aggregation ? BPF_MAP_TYPE_PERCPU_HASH : BPF_MAP_TYPE_HASH;
	if (translator->unwinds_stacks && value_contains(map->key, VALUE_USER_STACK))
		spec.max_entries = room_for_stacks(program);
	if (map_is_histogram(map))
		spec.max_entries *= has_key ? BUCKETS_PER_KEY : histogram_bucket_count(map);
	if (map->is_cleared_live)
		spec.max_entries =
			MAX(spec.max_entries * EPOCHS_IN_USE, program->config.max_map_keys / 4);
	return spec;
}

struct operand script_map(const struct map *map)
{
	return image_map(IMAGE_MAP_SCRIPT + map->index);
}

/* A plain map with no key is reached without a helper. */
static bool is_direct(const struct map *map)
{
	return is_array(map) && !map->aggregation;
}

static struct operand direct_value(const struct map *map)
{
	return (struct operand){OPERAND_MAP_VALUE, IMAGE_MAP_SCRIPT + map->index, 0};
}

static void mark_present(struct lowering *lo, const struct map *map, bool is_present)
{
	op_store(lo->code, WORD, offset_by(direct_value(map), map->value->size), imm(is_present));
}

struct operand build_key(struct lowering *lo, const struct map *map, const struct expr *key)
{
	u32 size = stored_key_size(map);
	struct operand stored = size <= WORD ? reserve_stack(lo, size) : reserve_value(lo, size);

	if (!map->key->size)
		op_store(lo->code, WORD, stored, imm(0));
	lower_into(lo, key, stored);
	if (map->is_cleared_live)
		op_store(lo->code, WORD, offset_by(stored, size - WORD),
			 op_load(lo->code, WORD, state_counter(map->index)));
	return stored;
}

void set_bucket(struct lowering *lo, const struct map *map, struct operand key,
		struct operand bucket)
{
	op_store(lo->code, is_array(map) ? sizeof(u32) : WORD, offset_by(key, map->key->size),
		 bucket);
}

struct operand status_of(struct lowering *lo, struct operand result)
{
	return op_extend(lo->code, sizeof(s32), true, result);
}

static struct operand look_up(struct lowering *lo, const struct map *map, struct operand key)
{
	return op_call(lo->code, BPF_FUNC_map_lookup_elem, script_map(map), key);
}

static void count_lost_update(struct lowering *lo, const struct map *map)
{
	const char *message = arena_printf(
		&lo->translator->image->arena,
		"an update was lost because %s was full or busy; raise max_map_keys, now %u",
		map->name, lo->program->config.max_map_keys);

	if (lowering_allocated(lo, message))
		count_fault(lo, lo->range, message);
}

struct operand find_or_add(struct lowering *lo, const struct map *map, struct operand key,
			   struct label on_failure)
{
	struct routine *code = lo->code;
	struct operand element = look_up(lo, map, key);

	if (is_array(map)) {
		op_branch(code, BPF_JEQ, element, imm(0), on_failure);
		return element;
	}

	struct operand zeros = reserve_stack(lo, stored_value_size(map));
	struct label found = op_new_label(code);

	op_branch(code, BPF_JNE, element, imm(0), found);
	fill_zeros(lo, zeros, stored_value_size(map));
	/* If another CPU adds the key first, this fails and the look-up finds its element. */
	op_call(code, BPF_FUNC_map_update_elem, script_map(map), key, zeros, imm(BPF_NOEXIST));
	op_set(code, element, look_up(lo, map, key));
	op_branch(code, BPF_JNE, element, imm(0), found);
	count_lost_update(lo, map);
	op_jump(code, on_failure);
	op_label(code, found);
	return element;
}

void note_look_up(struct lowering *lo, const struct value_type *type)
{
	struct source_range *first = &lo->translator->image->stack_look_up;

	if (!first->end && value_contains(type, VALUE_USER_STACK))
		*first = lo->range;
}

struct operand lower_map_read(struct lowering *lo, const struct expr *expr)
{
	struct routine *code = lo->code;
	const struct map *map = expr->map;
	bool is_word = value_is_word(map->value);

	if (is_direct(map))
		return is_word ? op_load(code, WORD, direct_value(map)) : direct_value(map);

	struct memory_mark mark = lo->used;
	struct operand key = build_key(lo, map, expr->a);

	note_look_up(lo, map->key);
	if (map->aggregation)
		return read_aggregate(lo, map, key);

	struct operand result = look_up(lo, map, key);
	struct label absent = op_new_label(code), done = op_new_label(code);

	lo->used = mark;
	op_branch(code, BPF_JEQ, result, imm(0), absent);
	if (is_word)
		op_set(code, result, op_load(code, WORD, result));
	op_jump(code, done);
	op_label(code, absent);
	op_set(code, result, is_word ? imm(0) : constant_zeros(lo, map->value->size));
	op_label(code, done);
	return result;
}

struct operand lower_has_key(struct lowering *lo, const struct expr *expr)
{
	struct operand element = look_up(lo, expr->map, build_key(lo, expr->map, expr->a));
	struct operand result = op_copy(lo->code, imm(0));
	struct label done = op_new_label(lo->code);

	note_look_up(lo, expr->map->key);
	op_branch(lo->code, BPF_JEQ, element, imm(0), done);
	op_set(lo->code, result, imm(1));
	op_label(lo->code, done);
	return after_merge(lo, result);
}

void lower_map_store(struct lowering *lo, const struct statement *statement)
{
	const struct map *map = statement->map;
	struct operand value = lower_view(lo, statement->value);

	if (is_direct(map)) {
		copy_bytes(lo, direct_value(map), value, map->value->size);
		return mark_present(lo, map, true);
	}

	struct operand result = op_call(lo->code, BPF_FUNC_map_update_elem, script_map(map),
					build_key(lo, map, statement->key), value, imm(BPF_ANY));
	struct label done = op_new_label(lo->code);

	note_look_up(lo, map->key);
	op_branch(lo->code, BPF_JEQ, status_of(lo, result), imm(0), done);
	count_lost_update(lo, map);
	op_label(lo->code, done);
}

static void warn_if_inexact(struct lowering *lo, const struct statement *statement)
{
	enum probe_kind kind = lo->handler->kind;

	if (lo->target->has_atomic_add || lo->translator->has_warned_of_atomics ||
	    kind == PROBE_BEGIN || kind == PROBE_END || kind == PROBE_INTERVAL ||
	    lo->target->cpu_count == 1)
		return;
	lo->translator->has_warned_of_atomics = true;
	warning_from(
		lo->target->warnings,
		source_error(&lo->program->source, statement->range,
			     "this kernel's JIT has no atomic addition, so two CPUs can lose each "
			     "other's updates here; count() and sum() are exact"));
}

void lower_map_add(struct lowering *lo, const struct statement *statement)
{
	const struct map *map = statement->map;
	struct operand amount = lower_word(lo, statement->value);
	struct label done = op_new_label(lo->code);

	warn_if_inexact(lo, statement);
	if (is_direct(map)) {
		add_to_word(lo, direct_value(map), amount, true);
		return mark_present(lo, map, true);
	}
	add_to_word(lo, find_or_add(lo, map, build_key(lo, map, statement->key), done), amount,
		    true);
	op_label(lo->code, done);
}

static void delete_buckets(struct lowering *lo, const struct map *map, struct operand key)
{
	struct routine *code = lo->code;
	struct operand bucket = op_copy(code, imm(0));
	struct label top = op_new_label(code);

	op_label(code, top);
	set_bucket(lo, map, key, bucket);
	op_call(code, BPF_FUNC_map_delete_elem, script_map(map), key);
	op_update(code, BPF_ADD, bucket, imm(1));
	op_branch(code, BPF_JLT, bucket, imm(histogram_bucket_count(map)), top);
}

void lower_map_delete(struct lowering *lo, const struct statement *statement)
{
	const struct map *map = statement->map;

	if (is_direct(map)) {
		mark_present(lo, map, false);
		return fill_zeros(lo, direct_value(map), map->value->size);
	}

	struct operand key = build_key(lo, map, statement->key);

	note_look_up(lo, map->key);
	if (map_is_histogram(map))
		delete_buckets(lo, map, key);
	else
		op_call(lo->code, BPF_FUNC_map_delete_elem, script_map(map), key);
}
