/*
 * Sampled addresses are too many for any cache, but functions are few. Where a view tells no two
 * addresses of a function apart, the first that is sampled stands in for the rest.
 */
#pragma once

#include "machine/session.h"

#define NO_STAND_IN UINT32_MAX

/* Set the session, and zero the rest. */
struct stand_ins {
	struct session *session;
	struct intmap by_symbol; /* or by dso, for its code with no symbol -> the location + 1 */
};

/*
 * The stand-in for the current sample, with its symbol looked up. There is none while another
 * thread is still loading the file's symbols.
 */
MUST_USE struct sonde_error *stand_ins_find(struct stand_ins *stand_ins, u32 *location);
void stand_ins_deinit(struct stand_ins *stand_ins);

/* The dso that the current sample is in, or NULL. */
struct dso *sampled_dso(const struct session *session, u64 *offset);
