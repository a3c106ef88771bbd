/* The start of a recording. Private to the folder. */
#pragma once

#include "perfdata/source.h"

/* Reads the magic number and tells a pipe from a file. The source stays at its first byte. */
MUST_USE struct sonde_error *header_identify(struct source *source);

/* Fills in the recording from a mapped file, and narrows the source to its records. */
MUST_USE struct sonde_error *header_read(struct source *source);
