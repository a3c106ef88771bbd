/*
 * The "tracing data" of perf.data: copies of tracefs files, in the byte order of the machine that
 * made them. A file has it as a feature, and a pipe after a TRACING_DATA record.
 */
#pragma once

#include "kernel/tracefs.h"
#include "tracefmt/tracefmt.h"

/* Appends the data for these events of the running kernel to a buffer in memory, unpadded. */
MUST_USE struct sonde_error *tracing_data_write(const struct tracefs *tracefs,
						const struct tracepoint_name *names, size_t count,
						struct out *out);

/* Makes an empty set of formats for the kernel that the data describes. */
MUST_USE struct sonde_error *tracing_data_create_formats(struct bytes data,
							 struct sonde_tracefmt **formats);

/* Adds the data's formats and strings. Damage is a warning, and what is whole is kept. */
MUST_USE struct sonde_error *tracing_data_add_formats(struct bytes data,
						      struct sonde_tracefmt *formats,
						      const struct warning_sink *warnings);
