/* Describes sites and compiled scripts to people. */
#pragma once

#include "base/out.h"
#include "bpf/bpf.h"
#include "trace/trace.h"

/* The site's name on a line, then if `with_arguments` a line for each. */
void out_site(struct out *out, const struct site *site, bool with_arguments);

/* Writes the script's sites to the output. */
MUST_USE struct sonde_error *list_handlers(const struct trace_options *options,
					   const struct program *program);

/* The maps, and each handler's sites and instructions. */
void out_image(struct out *out, const struct program *program, const struct bpf_image *image);
