/*
 * Puts records in time order, as perf does: equal times keep their file order, and a record with no
 * time goes ahead of all that wait.
 *
 * A recorder copies one CPU's buffer after another, so a file is a series of runs that are each in
 * order. Only the runs are remembered, and merged. After a FINISHED_ROUND, no record can come that
 * is older than the newest one before the previous FINISHED_ROUND; all up to that time may go.
 */
#pragma once

#include "perfdata/reader.h"

/* Records in a mapped file cost nothing to hold. Others are let go, in order, past this much. */
enum {
	ORDER_MAX_HELD_BYTES = 1 << 30
};

struct waiting_run {
	u64 time, sequence;
	struct run *run;
};

/* Set the reader, and zero the rest. */
struct order {
	struct reader *reader;
	bool keeps_file_order; /* may be set too */
	VEC(struct waiting_run) heap;
	struct run *open;      /* still growing, so not in the heap */
	struct run *exhausted; /* keeps the last record's bytes alive */
	u64 runs_made;
	u64 newest_time, newest_before_round, ready_time;
	u64 bytes_since_release;
	bool is_draining, has_overflowed;
};

/* As reader_next(). */
MUST_USE struct sonde_error *order_next(struct order *order, struct record *record);
void order_deinit(struct order *order);
