#include "perfdata/sample.h"

#define FIXED_FIELDS                                                                    \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | \
	 PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |  \
	 PERF_SAMPLE_PERIOD)

static const struct sample blank = {
	.pid = SAMPLE_UNKNOWN,
	.tid = SAMPLE_UNKNOWN,
	.cpu = SAMPLE_UNKNOWN,
};

static inline struct words take_words(struct cursor *cursor, u64 count)
{
	const u8 *data = cursor_take_array(cursor, count, sizeof(u64));

	return (struct words){data, data ? count : 0, cursor->swap};
}

static inline struct bytes take_bytes(struct cursor *cursor, u64 size)
{
	const u8 *data = cursor_take(cursor, size);

	return (struct bytes){data, data ? size : 0};
}

static inline u64 word_if(struct cursor *cursor, u64 present)
{
	return present ? cursor_u64(cursor) : 0;
}

static size_t words_per_counter(u64 read_format)
{
	return 1 + __builtin_popcountll(read_format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
}

static size_t time_words(u64 read_format)
{
	return __builtin_popcountll(
		read_format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
}

static struct words take_read(struct cursor *cursor, u64 format)
{
	u64 counters = format & PERF_FORMAT_GROUP ? cursor_u64(cursor) : 1;

	counters = MIN(counters, (u64)RECORD_MAX_SIZE);
	return take_words(cursor, time_words(format) + counters * words_per_counter(format));
}

size_t sample_counter_count(const struct sample *sample)
{
	u64 format = sample->event->attr.read_format;

	return sample->read.count
		       ? (sample->read.count - time_words(format)) / words_per_counter(format)
		       : 0;
}

struct sample_counter sample_counter(const struct sample *sample, size_t index)
{
	u64 format = sample->event->attr.read_format;
	struct cursor cursor = cursor_over(sample->read.data, sample->read.count * sizeof(u64),
					   sample->read.swapped);
	struct sample_counter counter;

	counter.value = word_if(&cursor, !(format & PERF_FORMAT_GROUP));
	counter.time_enabled = word_if(&cursor, format & PERF_FORMAT_TOTAL_TIME_ENABLED);
	counter.time_running = word_if(&cursor, format & PERF_FORMAT_TOTAL_TIME_RUNNING);
	if (format & PERF_FORMAT_GROUP) {
		take_words(&cursor, index * words_per_counter(format));
		counter.value = cursor_u64(&cursor);
	}
	counter.id = word_if(&cursor, format & PERF_FORMAT_ID);
	counter.lost = word_if(&cursor, format & PERF_FORMAT_LOST);
	return counter;
}

static struct words take_branches(struct cursor *cursor, u64 branch_type)
{
	u64 count = cursor_u64(cursor);

	count = MIN(count, (u64)RECORD_MAX_SIZE);
	word_if(cursor, branch_type & PERF_SAMPLE_BRANCH_HW_INDEX);

	struct words branches = take_words(cursor, count * WORDS_PER_BRANCH);

	if (branch_type & SAMPLE_BRANCH_COUNTERS)
		take_words(cursor, count);
	return branches;
}

static struct sample_registers take_registers(struct cursor *cursor, u64 mask)
{
	struct sample_registers registers = {.abi = cursor_u64(cursor)};

	registers.mask = registers.abi ? mask : 0;
	registers.values = take_words(cursor, __builtin_popcountll(registers.mask));
	return registers;
}

static void take_stack(struct cursor *cursor, struct sample *sample)
{
	sample->stack = take_bytes(cursor, cursor_u64(cursor));
	sample->stack_capacity = sample->stack.size;

	u64 copied = word_if(cursor, sample->stack_capacity);

	if (copied > sample->stack_capacity)
		cursor_fail(cursor);
	else
		sample->stack.size = copied;
}

static void take_later_fields(struct cursor *cursor, struct sample *sample)
{
	const struct perf_event_attr *attr = &sample->event->attr;
	u64 fields = attr->sample_type;

	if (fields & PERF_SAMPLE_BRANCH_STACK)
		sample->branches = take_branches(cursor, attr->branch_sample_type);
	if (fields & PERF_SAMPLE_REGS_USER)
		sample->user_registers = take_registers(cursor, attr->sample_regs_user);
	if (fields & PERF_SAMPLE_STACK_USER)
		take_stack(cursor, sample);
	sample->weight = word_if(cursor, fields & PERF_SAMPLE_WEIGHT_TYPE);
	if (fields & PERF_SAMPLE_WEIGHT_STRUCT) {
		sample->weight2 = sample->weight >> 32;
		sample->weight3 = sample->weight >> 48;
		sample->weight = (u32)sample->weight;
	}
	sample->data_source = word_if(cursor, fields & PERF_SAMPLE_DATA_SRC);
	sample->transaction = word_if(cursor, fields & PERF_SAMPLE_TRANSACTION);
	if (fields & PERF_SAMPLE_REGS_INTR)
		sample->interrupt_registers = take_registers(cursor, attr->sample_regs_intr);
	sample->physical_address = word_if(cursor, fields & PERF_SAMPLE_PHYS_ADDR);
	sample->cgroup = word_if(cursor, fields & PERF_SAMPLE_CGROUP);
	sample->data_page_size = word_if(cursor, fields & PERF_SAMPLE_DATA_PAGE_SIZE);
	sample->code_page_size = word_if(cursor, fields & PERF_SAMPLE_CODE_PAGE_SIZE);
	if (fields & PERF_SAMPLE_AUX)
		cursor_take(cursor, cursor_u64(cursor));
}

/* From the tid to the cpu, a sample and a sample_id agree, but for the address. */
static inline void take_shared_fields(struct cursor *cursor, u64 fields, struct sample *sample)
{
	if (fields & PERF_SAMPLE_TID) {
		sample->pid = cursor_u32(cursor);
		sample->tid = cursor_u32(cursor);
	}
	sample->time = word_if(cursor, fields & PERF_SAMPLE_TIME);
	sample->address = word_if(cursor, fields & PERF_SAMPLE_ADDR);
	if (fields & PERF_SAMPLE_ID)
		sample->id = cursor_u64(cursor);
	sample->stream_id = word_if(cursor, fields & PERF_SAMPLE_STREAM_ID);
	if (fields & PERF_SAMPLE_CPU) {
		sample->cpu = cursor_u32(cursor);
		cursor_u32(cursor);
	}
}

/* Returns the size of the fields, or 0. */
static size_t take_sample(const struct record *record, struct sample *sample)
{
	const struct perf_event_attr *attr = &record->event->attr;
	struct cursor cursor = record_body(record);
	u64 fields = attr->sample_type;

	sample->id = word_if(&cursor, fields & PERF_SAMPLE_IDENTIFIER);
	sample->ip = word_if(&cursor, fields & PERF_SAMPLE_IP);
	take_shared_fields(&cursor, fields, sample);
	sample->period = fields & PERF_SAMPLE_PERIOD ? cursor_u64(&cursor) : attr->sample_period;

	/* The rarer fields get a copy, so that this cursor can stay in registers. */
	if (unlikely(fields & PERF_SAMPLE_READ)) {
		struct cursor rest = cursor;

		sample->read = take_read(&rest, attr->read_format);
		cursor = rest;
	}
	if (fields & PERF_SAMPLE_CALLCHAIN)
		sample->callchain = take_words(&cursor, cursor_u64(&cursor));
	if (fields & PERF_SAMPLE_RAW)
		sample->raw = take_bytes(&cursor, cursor_u32(&cursor));
	if (fields & ~(FIXED_FIELDS | PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW)) {
		struct cursor rest = cursor;

		take_later_fields(&rest, sample);
		cursor = rest;
	}
	return cursor.failed ? 0 : cursor_offset(&cursor);
}

static bool take_trailer(const struct record *record, struct sample *sample)
{
	struct cursor cursor = record_body(record);
	size_t size = record->event->layout.trailer_size;
	u64 fields = size ? record->event->attr.sample_type & ~PERF_SAMPLE_ADDR : 0;

	if (size > cursor_left(&cursor))
		return false;
	cursor_seek(&cursor, record->size - size);
	take_shared_fields(&cursor, fields, sample);
	if (fields & PERF_SAMPLE_IDENTIFIER)
		sample->id = cursor_u64(&cursor);
	return true;
}

bool sample_decode(const struct record *record, struct sample *sample)
{
	memcpy(sample, &blank, sizeof(blank));
	sample->event = record->event;
	sample->misc = record->misc;
	if (unlikely(!record->event))
		return false;
	return likely(record->type == PERF_RECORD_SAMPLE) ? take_sample(record, sample) > 0
							  : take_trailer(record, sample);
}

size_t sample_size(const struct record *record)
{
	const struct recorded_event *event = record->event;
	u64 fields = event->attr.sample_type;

	if (fields & ~(FIXED_FIELDS | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW)) {
		struct sample unwanted;

		unwanted.event = record->event;
		return take_sample(record, &unwanted);
	}

	struct cursor cursor = cursor_over(record->data, record->size, record->swapped);

	cursor_take(&cursor, event->layout.fixed_size);
	if (fields & PERF_SAMPLE_CALLCHAIN)
		take_words(&cursor, cursor_u64(&cursor));
	if (fields & PERF_SAMPLE_RAW)
		cursor_take(&cursor, cursor_u32(&cursor));
	return cursor.failed ? 0 : cursor_offset(&cursor);
}
