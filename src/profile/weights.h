/* Sums the weights of equal runs of words. They wait in a batch, so that their cache misses
 * overlap. */
#pragma once

#include "base/error.h"
#include "base/interner.h"

struct weight {
	u64 period, samples;
};

/* A vector, numbered as the runs are in their interner. */
struct weights {
	struct weight *items;
	size_t count, capacity;
};

struct word_list {
	u32 *items;
	size_t count, capacity;
};

/* Append a run to `words`, then call weight_batch_end_run(). */
struct weight_batch {
	struct word_list words;
	size_t run_count;
	size_t run_ends[INTERNER_BATCH];
	struct weight weights[INTERNER_BATCH];
};

static inline void weight_add(struct weight *sum, struct weight weight)
{
	sum->period += weight.period;
	sum->samples += weight.samples;
}

/* Valid until `words` grows. The one at run_count is the run being made. */
static inline void *weight_batch_run(const struct weight_batch *batch, size_t run)
{
	return batch->words.items + (run ? batch->run_ends[run - 1] : 0);
}

/* True if the batch is now full, and must be flushed. */
static inline MUST_USE bool weight_batch_end_run(struct weight_batch *batch, struct weight weight)
{
	enum {
		CACHED_WORDS = 16 << 10
	};

	batch->run_ends[batch->run_count] = batch->words.count;
	batch->weights[batch->run_count++] = weight;
	return batch->run_count == INTERNER_BATCH || batch->words.count > CACHED_WORDS;
}

MUST_USE struct sonde_error *weight_batch_flush(struct weight_batch *batch,
						struct interner *interner, struct weights *sums);
void weight_batch_deinit(struct weight_batch *batch);
