/* What every back end says of the faults that they have in common. */
#pragma once

enum {
	LOOP_MAX_ROUNDS = 1 << 20 /* in one run of a handler, over all its loops */
};

#define FAULT_DIVISION "division by zero gave 0"
#define FAULT_INDEX "the index was out of range, and 0 was used instead"
#define FAULT_LONG_STRING                                                                   \
	"a string reached the limit on length and may have been cut; raise max_strlen, or " \
	"give str() a length"
#define FAULT_LONG_BUFFER "a buffer was cut at the limit on length; raise max_strlen"
#define FAULT_LONG_LOOP "the loop was cut short: one run of a probe has 1048576 rounds in all"
