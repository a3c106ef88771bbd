/* The static probe markers (USDT) that <sys/sdt.h> leaves in a file. */
#pragma once

#include "base/text.h"
#include "base/vec.h"
#include "object/object.h"

/* The strings point into the object. Addresses are corrected for prelinking. */
struct sdt_marker {
	const char *provider, *name;
	const char *arguments; /* as the assembler wrote them: "-4@%edi 8@16(%rsp)" */
	u64 address;
	u64 semaphore; /* the address of a 16-bit counter, or 0 */
};

struct sdt_markers {
	VEC(struct sdt_marker) list;
};

/* Appends one for each site, in the file's order. The caller ends with vec_deinit(). */
MUST_USE struct sonde_error *sdt_read_markers(struct object *object, struct sdt_markers *markers);

/* Takes the next operand off the front of a marker's arguments. */
bool sdt_next_operand(struct span *arguments, struct span *operand);
