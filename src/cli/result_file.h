/* The file that a command's result goes to. One that exists is untouched until the result is in. */
#pragma once

#include <sys/stat.h>

#include "base/out.h"

struct result_file {
	struct out out;
	const char *path;
	char *unfinished, *destination; /* NULL when writing straight to a stream or a device */
};

/* "-" is standard output. Refuses to replace `input`, which may be NULL. */
MUST_USE struct sonde_error *result_file_open(struct result_file *file, const char *path,
					      const char *input, mode_t mode);
MUST_USE struct sonde_error *result_file_commit(struct result_file *file);
void result_file_deinit(struct result_file *file);

/* Fails if writing there would replace the recording `input`, which may be NULL. */
MUST_USE struct sonde_error *result_spares_input(const char *path, const char *input);
