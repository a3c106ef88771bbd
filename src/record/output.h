/* The file that a recording goes to. An earlier recording is kept, as NAME.old. */
#pragma once

#include "base/error.h"

struct output {
	const char *path;
	int fd;
	bool is_open, is_pipe;
	char *unfinished; /* a file of our making, removed unless the recording starts */
	char *piece_path;
};

/* Nothing that exists is touched yet. "-" is standard output. */
MUST_USE struct sonde_error *output_open(struct output *output, const char *path);

/* A new file, BASE-unfinished-XXXXXX, which no pattern for the finished pieces matches. */
MUST_USE struct sonde_error *output_open_piece(struct output *output, const char *base);

/* The recording has started, so it takes the place of the one before. */
MUST_USE struct sonde_error *output_commit(struct output *output);

/* Some file systems report a full disk only here. */
MUST_USE struct sonde_error *output_close(struct output *output);
void output_deinit(struct output *output);
