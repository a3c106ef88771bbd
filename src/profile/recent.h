/*
 * The latest samples of a recording that is still being made. Each update forgets a share of the
 * older samples, and with them their stacks, so the size follows the rate and not the duration.
 */
#pragma once

#include "profile/profile.h"

enum fading {
	FADE_SLOWLY, /* an update forgets one sample in eight */
	FADE_AT_ONCE,
};

struct recent_profile {
	struct profile *arriving; /* read into this; its frames have no names */
	struct profile *shown;	  /* changed by updates alone */
	u32 fading_turn;
};

MUST_USE struct sonde_error *recent_profile_init(struct recent_profile *recent,
						 struct session *session,
						 const struct profile_options *options);
void recent_profile_deinit(struct recent_profile *recent);

/* Replaces `shown` by what is left of it, with what has arrived. It keeps its options. */
MUST_USE struct sonde_error *recent_profile_update(struct recent_profile *recent,
						   enum fading fading);

/* Forgets what has arrived since the last update. */
MUST_USE struct sonde_error *recent_profile_skip(struct recent_profile *recent);
