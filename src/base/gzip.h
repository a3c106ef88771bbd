/* Writing gzip. Members that follow one another make one valid file, so it can go out in pieces. */
#pragma once

#include "base/out.h"

/* Appends one member that holds `data`. */
MUST_USE struct sonde_error *out_gzip(struct out *out, const void *data, size_t size);
