/*
 * Prints the corpus's records with sonde and with libtraceevent, and times the rows on which they
 * agree. Writes: rows, rows that agree, nanoseconds a row for libtraceevent and for sonde. With an
 * argument, also shows the rows on which they differ.
 */
#include <math.h>
#include <stdio.h>
#include <time.h>
#include <traceevent/event-parse.h>

#include "corpus.h"

enum {
	TURNS = 5,
	ROUNDS_PER_TURN = 4,
};

struct contest {
	struct corpus corpus;
	struct sonde_tracefmt *formats;
	struct sonde_text text;
	struct tep_handle *peer;
	struct trace_seq sequence;
	VEC(struct bytes) agreed;
	struct arena records;
};

struct totals {
	size_t rows, agreed;
	double peer_ns, our_ns;
};

typedef const char *record_printer(struct contest *contest, struct bytes record);

static const char *print_with_sonde(struct contest *contest, struct bytes record)
{
	sonde_error_free(sonde_tracepoint_print(
		sonde_tracefmt_find_record(contest->formats, record.data, record.size), record.data,
		record.size, SONDE_STYLE_PERF, &contest->text));
	return contest->text.length ? contest->text.data : "";
}

static const char *print_with_peer(struct contest *contest, struct bytes bytes)
{
	struct tep_record record = {.data = (void *)bytes.data, .size = bytes.size};

	trace_seq_reset(&contest->sequence);
	tep_print_event(contest->peer, &contest->sequence, &record, "%s", TEP_PRINT_INFO);
	trace_seq_terminate(&contest->sequence);
	return contest->sequence.buffer;
}

static void set_up_peer(struct contest *contest, const struct corpus_kernel *kernel)
{
	struct tep_handle *peer = contest->peer = tep_alloc();

	tep_set_loglevel(TEP_LOG_NONE);
	tep_set_long_size(peer, kernel->long_size);
	tep_set_file_bigendian(peer, kernel->big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
	vec_foreach(format, &contest->corpus.formats)
		tep_parse_event(peer, format->text.text, format->text.length, format->system);
	tep_parse_kallsyms(peer, contest->corpus.kallsyms.text);
	tep_parse_printk_formats(peer, arena_copy(&contest->corpus.arena,
						  contest->corpus.printk_formats.text,
						  contest->corpus.printk_formats.length));
	trace_seq_init(&contest->sequence);
}

/* Records lie one after another, as in a recording. */
static struct sonde_error *keep_record(struct contest *contest, struct bytes record)
{
	record.data = arena_copy(&contest->records, record.data, record.size);
	TRY_ALLOC(record.data && vec_push(&contest->agreed, record));
	return NULL;
}

static double time_round(struct contest *contest, record_printer *print)
{
	struct timespec start, end;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	vec_foreach(record, &contest->agreed)
		print(contest, *record);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
	return (double)(end.tv_sec - start.tv_sec) * NS_PER_SECOND + (end.tv_nsec - start.tv_nsec);
}

/* The first round of a turn finds the caches full of the other's data. */
static double best_round(struct contest *contest, record_printer *print)
{
	double best = INFINITY;

	for (int round = 0; round < ROUNDS_PER_TURN; round++)
		best = fmin(best, time_round(contest, print));
	return best;
}

static void contest_deinit(struct contest *contest)
{
	if (contest->peer) {
		trace_seq_destroy(&contest->sequence);
		tep_free(contest->peer);
	}
	sonde_tracefmt_destroy(contest->formats);
	free(contest->text.data);
	vec_deinit(&contest->agreed);
	arena_deinit(&contest->records);
	corpus_deinit(&contest->corpus);
}

static struct sonde_error *compete(const struct corpus_kernel *kernel, bool shows_differences,
				   struct totals *totals)
{
	CLEANUP(contest_deinit) struct contest contest = {0};
	double peer_ns = INFINITY, our_ns = INFINITY;

	TRY(corpus_init(&contest.corpus, kernel));
	TRY(corpus_create_formats(&contest.corpus, kernel, &contest.formats));
	set_up_peer(&contest, kernel);
	vec_foreach(row, &contest.corpus.rows) {
		const char *ours = print_with_sonde(&contest, row->record);
		const char *theirs = print_with_peer(&contest, row->record);

		if (!strcmp(ours, theirs))
			TRY(keep_record(&contest, row->record));
		else if (shows_differences)
			printf("%s %s\n  kernel: %s\n  peer:   %s\n  sonde:  %s\n", kernel->name,
			       row->event, row->text, theirs, ours);
	}
	for (int turn = 0; turn < TURNS; turn++) {
		peer_ns = fmin(peer_ns, best_round(&contest, print_with_peer));
		our_ns = fmin(our_ns, best_round(&contest, print_with_sonde));
	}
	totals->rows += contest.corpus.rows.count;
	totals->agreed += contest.agreed.count;
	totals->peer_ns += peer_ns;
	totals->our_ns += our_ns;
	return NULL;
}

int main(int argc, UNUSED char **argv)
{
	struct totals totals = {0};

	for (size_t i = 0; i < CORPUS_KERNEL_COUNT; i++) {
		struct sonde_error *error = compete(&corpus_kernels[i], argc > 1, &totals);

		if (error) {
			fprintf(stderr, "%s\n", sonde_error_message(error));
			return 1;
		}
	}
	printf("%zu %zu %.1f %.1f\n", totals.rows, totals.agreed, totals.peer_ns / totals.agreed,
	       totals.our_ns / totals.agreed);
	return 0;
}
