/* The kernel prints some events with code that ignores their print fmt. */
#pragma once

#include "tracefmt/tracefmt.h"

/* Writes a print fmt that gives the kernel's text for such an event, and nothing for any other. */
void out_kernel_print_fmt(struct out *out, const struct trace_format *format,
			  struct kernel_version version);
