/*
 * A thread that does one job at a time for its owner, such as writing one buffer while the next is
 * filled. From relay_start() until relay_wait() returns, the job's data is the thread's.
 */
#pragma once

#include "base/base.h"

/* NULL if there is one CPU or no thread can be had; the owner then does the job itself. */
struct relay *relay_create(void (*job)(void *context), void *context);

/* The previous job must have been waited for. */
void relay_start(struct relay *relay);

/* These two accept NULL. */
void relay_wait(struct relay *relay);
void relay_destroy(struct relay *relay);
