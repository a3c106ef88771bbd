#include "profile/weights.h"

struct sonde_error *weight_batch_flush(struct weight_batch *batch, struct interner *interner,
				       struct weights *sums)
{
	struct bytes runs[INTERNER_BATCH];
	u32 numbers[INTERNER_BATCH];

	if (!batch->run_count)
		return NULL;
	for (size_t i = 0, start = 0; i < batch->run_count; start = batch->run_ends[i++])
		runs[i] = (struct bytes){weight_batch_run(batch, i),
					 (batch->run_ends[i] - start) * sizeof(u32)};
	TRY_ALLOC(interner_add_batch(interner, runs, batch->run_count, numbers) &&
		  vec_extend_to(sums, interner_count(interner)));
	for (size_t i = 0; i < batch->run_count; i++)
		weight_add(&sums->items[numbers[i]], batch->weights[i]);
	batch->run_count = batch->words.count = 0;
	return NULL;
}

void weight_batch_deinit(struct weight_batch *batch)
{
	vec_deinit(&batch->words);
}
