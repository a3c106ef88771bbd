/* Spreads independent jobs over threads. Results must not depend on how many there are. */
#pragma once

#include "base/error.h"

enum {
	WORKERS_MAX = 64
};

/* The CPUs that this process may use, or SONDE_THREADS if that is set; 1 to WORKERS_MAX. */
unsigned workers_available(void);

/* `worker` is below the thread count, and no two jobs run under one number at once. */
typedef struct sonde_error *job_function(void *context, size_t job, unsigned worker);

/*
 * Runs jobs 0 to count-1, started in that order, on at most `threads` threads, the caller's among
 * them. Starts no more after a failure, and returns the error of the lowest job that failed.
 */
MUST_USE struct sonde_error *workers_run(unsigned threads, size_t count, job_function *function,
					 void *context);
