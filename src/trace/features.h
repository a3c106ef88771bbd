/* What this kernel's BPF can do, found by trying. */
#pragma once

#include "bpf/bpf.h"

struct features {
	struct bpf_target target; /* but for its ring_size */
	bool has_ring_buffer;
	bool has_cookies;
};

/* Fails if BPF cannot be used at all. `unused` has bits of enum trace_feature. */
MUST_USE struct sonde_error *features_detect(unsigned unused, struct features *features);

/* Those of a recent kernel, for checking a script that is not going to run. */
struct features features_assumed(void);
