/* Reads one kernel of ../shared/tracepoints, for the corpus test and the benchmark. */
#pragma once

#include <sonde/tracefmt.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

#define CORPUS_DIRECTORY "../shared/tracepoints"

struct corpus_kernel {
	const char *name;
	unsigned long_size;
	bool big_endian;
};

enum {
	CORPUS_KERNEL_COUNT = 6
};

extern const struct corpus_kernel corpus_kernels[CORPUS_KERNEL_COUNT];

struct corpus_format {
	const char *system;
	struct span text;
};

struct corpus_row {
	const char *event;
	struct bytes record;
	const char *text;   /* the kernel's */
	const char *reason; /* why that is not derivable, or "" */
};

struct corpus {
	VEC(struct corpus_format) formats;
	VEC(struct corpus_row) rows;
	struct span kallsyms, printk_formats;
	struct arena arena;
};

MUST_USE struct sonde_error *corpus_init(struct corpus *corpus, const struct corpus_kernel *kernel);
void corpus_deinit(struct corpus *corpus);

/* All of the corpus's formats, with its strings and symbols. */
MUST_USE struct sonde_error *corpus_create_formats(struct corpus *corpus,
						   const struct corpus_kernel *kernel,
						   struct sonde_tracefmt **formats);
