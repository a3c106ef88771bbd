/* Aggregations, which must compute just what lang/aggregate.c does. */
#include "bpf/lower.h"
#include "lang/aggregate.h"

enum {
	EXCHANGE_ATTEMPTS = 4
};

/* With no branch, so that the verifier has one path to follow and the processor none to guess. */
struct operand highest_bit(struct lowering *lo, struct operand value)
{
	struct routine *code = lo->code;
	struct operand position = imm(0);

	for (int order = 5; order > 0; order--) {
		struct operand upper = op_alu(code, BPF_RSH, value, imm(1 << order));
		struct operand is_set =
			op_alu(code, BPF_RSH, op_alu(code, BPF_SUB, imm(0), upper), imm(63));
		struct operand shift = op_alu(code, BPF_LSH, is_set, imm(order));

		value = op_alu(code, BPF_RSH, value, shift);
		position = op_alu(code, BPF_OR, shift, position);
	}
	return op_alu(code, BPF_OR, position, op_alu(code, BPF_RSH, value, imm(1)));
}

static struct operand power_bucket(struct lowering *lo, const struct map *map, struct operand value)
{
	struct routine *code = lo->code;
	struct operand bits = imm(map->hist_bits);
	struct operand exponent = highest_bit(lo, op_alu(code, BPF_RSH, value, bits));
	struct operand leading = op_alu(code, BPF_RSH, value, exponent);
	struct operand bucket =
		offset_by(op_alu(code, BPF_ADD, op_alu(code, BPF_LSH, exponent, bits), leading), 1);

	if (!map->value->is_signed)
		return bucket;

	struct operand sign = op_alu(code, BPF_ARSH, value, imm(63));

	return op_alu(code, BPF_AND, bucket, op_alu(code, BPF_XOR, sign, imm(-1)));
}

static struct operand linear_bucket(struct lowering *lo, const struct map *map,
				    struct operand value)
{
	struct routine *code = lo->code;
	struct operand bucket = op_copy(code, imm(histogram_bucket_count(map) - 1));
	struct label done = op_new_label(code);

	if (!map->value->is_signed)
		op_branch(code, BPF_JSLT, value, imm(0), done);
	op_branch(code, BPF_JSGE, value, imm(map->lhist_max), done);
	op_set(code, bucket, imm(0));
	op_branch(code, BPF_JSLT, value, imm(map->lhist_min), done);
	value = op_alu(code, BPF_SUB, value, imm(map->lhist_min));
	op_set(code, bucket, offset_by(op_alu(code, BPF_DIV, value, imm(map->lhist_step)), 1));
	op_label(code, done);
	return bucket;
}

static void keep_greatest(struct lowering *lo, struct operand address, struct operand value,
			  bool is_shared)
{
	struct routine *code = lo->code;
	struct operand held = op_load(code, WORD, address);
	struct label done = op_new_label(code);

	op_branch(code, BPF_JGE, held, value, done);
	if (is_shared && lo->target->has_atomic_fetch) {
		/* An exchange fails only if another handler ran on this CPU just before it. */
		for (int i = 0; i < EXCHANGE_ATTEMPTS; i++) {
			struct operand found = op_compare_exchange(code, address, held, value);

			op_branch(code, BPF_JEQ, found, held, done);
			op_branch(code, BPF_JGE, found, value, done);
			held = found;
		}
	}
	op_store(code, WORD, address, value);
	op_label(code, done);
}

void lower_aggregate(struct lowering *lo, const struct statement *statement)
{
	struct routine *code = lo->code;
	const struct map *map = statement->map;
	/* Each CPU has its own element, but one handler can interrupt another. */
	bool is_shared = map->has_several_writers || is_preemptible(lo->handler);
	struct operand value = lower_word(lo, statement->value);
	struct operand key = build_key(lo, map, statement->key);
	struct label done = op_new_label(code);

	if (map_is_histogram(map))
		set_bucket(lo, map, key,
			   map->aggregation == AGGREGATE_HIST ? power_bucket(lo, map, value)
							      : linear_bucket(lo, map, value));

	struct operand element = find_or_add(lo, map, key, done);
	struct operand held = offset_by(element, offsetof(struct aggregate, value));

	if (aggregate_keeps_extreme(map))
		keep_greatest(lo, held, op_alu(code, BPF_XOR, value, imm(aggregate_mask(map))),
			      is_shared);
	else if (aggregate_size(map) == sizeof(struct aggregate))
		add_to_word(lo, held, value, is_shared);
	add_to_word(lo, element, imm(1), is_shared);
	op_label(code, done);
}

static void merge_cpus(struct lowering *lo, const struct map *map, struct operand key,
		       struct operand count, struct operand value)
{
	struct routine *code = lo->code;
	struct operand cpu = op_copy(code, imm(0));
	struct label top = op_new_label(code), next = op_new_label(code), done = op_new_label(code);

	op_label(code, top);

	struct operand element =
		op_call(code, BPF_FUNC_map_lookup_percpu_elem, script_map(map), key, cpu);

	op_leave_if(code, BPF_JEQ, element, imm(0), done);
	op_update(code, BPF_ADD, count, op_load(code, WORD, element));
	if (aggregate_size(map) == sizeof(struct aggregate)) {
		struct operand part =
			op_load(code, WORD, offset_by(element, offsetof(struct aggregate, value)));

		if (aggregate_keeps_extreme(map)) {
			op_branch(code, BPF_JLE, part, value, next);
			op_set(code, value, part);
		} else {
			op_update(code, BPF_ADD, value, part);
		}
	}
	op_label(code, next);
	op_update(code, BPF_ADD, cpu, imm(1));
	op_branch(code, BPF_JLT, cpu, imm(lo->target->cpu_count), top);
	op_label(code, done);
}

struct operand read_aggregate(struct lowering *lo, const struct map *map, struct operand key)
{
	struct routine *code = lo->code;
	struct operand count = op_copy(code, imm(0)), value = op_copy(code, imm(0));
	struct label done = op_new_label(code);

	if (!lo->target->has_percpu_lookup)
		lowering_fail(
			lo, lo->range,
			"reading %s in a probe needs bpf_map_lookup_percpu_elem (Linux 5.19); a "
			"plain map with += can be read on any kernel",
			map->name);
	merge_cpus(lo, map, key, count, value);
	if (map->aggregation == AGGREGATE_COUNT)
		return after_merge(lo, count);
	op_branch(code, BPF_JEQ, count, imm(0), done);
	if (map->aggregation == AGGREGATE_AVG)
		op_set(code, value,
		       divide_words(lo, OP_DIVIDE, map->value->is_signed, value, count));
	else
		op_set(code, value, op_alu(code, BPF_XOR, value, imm(aggregate_mask(map))));
	op_label(code, done);
	return after_merge(lo, value);
}
