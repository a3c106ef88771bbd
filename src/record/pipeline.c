#include "record/pipeline.h"

#include "perfdata/sample.h"

enum {
	BACKLOG_MAX = 256 << 20
};

void batch_destroy(struct batch *batch)
{
	if (batch)
		out_deinit(&batch->records);
	free(batch);
}

/* Where the kernel gave no build id, the record is written anew with one. */
static struct sonde_error *take_mapping(struct pipeline *pipeline, const struct batch *batch,
					const struct record *record, struct out *out)
{
	struct mmap_record mmap = record_as_mmap(record);
	size_t trailer_size = record->event->layout.trailer_size;

	TRY(mapped_files_identify(&pipeline->files, &mmap));
	put_mmap(out, record->misc & ~PERF_RECORD_MISC_MMAP_BUILD_ID, &mmap, trailer_size);
	TRY(out_flush(out));
	memcpy(out->data + out->size - trailer_size, record->data + record->size - trailer_size,
	       trailer_size);
	return batch->may_be_idle ? mapped_files_keep_later(&pipeline->files, &mmap)
				  : mapped_files_keep(&pipeline->files, &mmap);
}

static struct sonde_error *take_sample(struct pipeline *pipeline, const struct record *record)
{
	struct sample sample;

	pipeline->samples++;
	if (record->time && (!pipeline->first_time || record->time < pipeline->first_time))
		pipeline->first_time = record->time;
	pipeline->last_time = MAX(pipeline->last_time, record->time);
	if (pipeline->files.idle_processes.count && sample_decode(record, &sample))
		return mapped_files_saw_process(&pipeline->files, sample.pid);
	return NULL;
}

static struct sonde_error *take_record(struct pipeline *pipeline, const struct batch *batch,
				       const struct record *record, struct out *out)
{
	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		TRY(take_sample(pipeline, record));
		break;
	case PERF_RECORD_MMAP2:
		if (!pipeline->options->no_build_ids && record->event &&
		    record_cpumode(record) == PERF_RECORD_MISC_USER)
			return take_mapping(pipeline, batch, record, out);
		break;
	case PERF_RECORD_FORK:
		/* The child runs its parent's code. */
		if (!batch->may_be_idle)
			TRY(mapped_files_saw_process(&pipeline->files,
						     record_as_task(record).parent_pid));
		break;
	case PERF_RECORD_LOST:
		pipeline->lost += load_u64(record->data + RECORD_HEADER_SIZE + sizeof(u64));
		break;
	case PERF_RECORD_THROTTLE:
		pipeline->throttles++;
		break;
	}
	out_bytes(out, record->data, record->size);
	return NULL;
}

static struct sonde_error *take_batch(struct pipeline *pipeline, struct batch *batch)
{
	struct record record;

	TRY(out_flush(&batch->records));
	for (size_t at = 0; at < batch->records.size; at += record.size) {
		record_peek(&record, (const u8 *)batch->records.data + at, false);
		record_identify(&record, pipeline->events);
		TRY(take_record(pipeline, batch, &record, &pipeline->writer.records));
	}
	return writer_end_round(&pipeline->writer);
}

static void serve_batch(void *context, struct work *work)
{
	AUTO(batch) struct batch *batch = (struct batch *)work;
	struct pipeline *pipeline = context;
	u64 max_size = pipeline->options->max_size;

	if (!pipeline->error)
		pipeline->error = take_batch(pipeline, batch);
	if (pipeline->error || (max_size && pipeline->writer.size >= max_size))
		pipeline->wants_to_stop = true;
}

struct sonde_error *pipeline_start(struct pipeline *pipeline)
{
	const struct record_options *options = pipeline->options;

	pipeline->files.build_ids = &pipeline->writer.features[FEATURE_BUILD_ID];
	pipeline->files.warnings = options->warnings;
	TRY(mapped_files_start(&pipeline->files, !options->no_cache && !options->no_build_ids));
	return queue_start(&pipeline->queue, serve_batch, pipeline);
}

void pipeline_add(struct pipeline *pipeline, struct batch *batch)
{
	batch->work.weight = batch->records.capacity;
	queue_add(&pipeline->queue, &batch->work);
}

bool pipeline_is_full(struct pipeline *pipeline)
{
	return queue_weight(&pipeline->queue) > BACKLOG_MAX;
}

struct sonde_error *pipeline_finish(struct pipeline *pipeline)
{
	struct out *times = &pipeline->writer.features[FEATURE_SAMPLE_TIME];

	queue_finish(&pipeline->queue);
	TRY(TAKE(pipeline->error));
	put_u64(times, pipeline->first_time);
	put_u64(times, pipeline->last_time);
	return writer_finish(&pipeline->writer);
}

void pipeline_deinit(struct pipeline *pipeline)
{
	queue_finish(&pipeline->queue);
	sonde_error_free(TAKE(pipeline->error));
	mapped_files_deinit(&pipeline->files);
	writer_deinit(&pipeline->writer);
}
