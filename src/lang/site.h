/* A probe spec is what a script asks for; a site is one place that the host found for it. */
#pragma once

#include "base/vec.h"
#include "lang/source.h"

enum probe_kind {
	PROBE_BEGIN,
	PROBE_END,
	PROBE_KPROBE,
	PROBE_KRETPROBE,
	PROBE_TRACEPOINT,
	PROBE_RAW_TRACEPOINT,
	PROBE_FENTRY,
	PROBE_FEXIT,
	PROBE_UPROBE,
	PROBE_URETPROBE,
	PROBE_USDT,
	PROBE_PROFILE,
	PROBE_INTERVAL,
	PROBE_SOFTWARE,
	PROBE_HARDWARE,
};

/* "kprobe", "BEGIN" and so on. */
const char *probe_kind_name(enum probe_kind kind);

/* Names may hold globs. Parts that were left out are NULL or 0. */
struct probe_spec {
	enum probe_kind kind;
	const char *text; /* as written, with parameters put in */
	struct source_range range;
	const char *target;   /* a tracepoint's system, a kernel module, or a binary or library */
	const char *provider; /* of a USDT probe */
	const char *name;     /* a function, tracepoint, USDT probe or event; NULL at an address */
	u64 offset;	      /* from the function, or the address if there is no name */
	u64 frequency;	      /* of a timer, in Hz; else it has a period */
	u64 period;	      /* in nanoseconds for a timer, in events for a counter */
	int cpu;	      /* the one CPU of a profile, or -1 */
};

struct site {
	const struct probe_spec *spec; /* set by the compiler */
	const char *name;	       /* what `probe` gives: "kprobe:vfs_read" */
	const char *function;	       /* what `func` gives; NULL if only the address can tell */
	const struct trace_format *format; /* of a tracepoint */
	/* Of fentry and fexit. Of a raw tracepoint if known, without the leading `void *`. */
	const struct type *prototype;
	const char *usdt_arguments; /* as in the note: "-4@%edi 8@-8(%rbp)" */
	void *attachment;	    /* the host's own */
};

struct site_list {
	struct site *items; /* grown with the macros of base/vec.h */
	size_t count, capacity;
};
