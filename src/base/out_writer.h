/* A thread that writes one buffer of a struct out while the next is being filled. Private. */
#pragma once

#include "base/out.h"

/* NULL if no thread can be had. */
struct out_writer *out_writer_create(int fd);

/* Takes the buffer's bytes, and leaves it an empty one. */
void out_writer_swap(struct out_writer *writer, struct out *out);

/* Waits until all is written. Gives 0, or the errno value of the first failure. */
int out_writer_wait(struct out_writer *writer);
void out_writer_destroy(struct out_writer *writer);
