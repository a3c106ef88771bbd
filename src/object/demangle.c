#include "object/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#include "base/text.h"

/* libiberty's two demanglers that write through a callback, and so allocate nothing. */
typedef int demangler(const char *name, int options, demangle_callbackref write, void *context);

struct attempt {
	struct out *out;
	size_t start;
	jmp_buf give_up;
};

/* Back-references let a short name expand exponentially, and a callback has no other way out. */
static void append(const char *text, size_t length, void *context)
{
	struct attempt *attempt = context;

	if (attempt->out->errnum ||
	    attempt->out->size - attempt->start + length > DEMANGLED_LENGTH_MAX)
		longjmp(attempt->give_up, 1);
	out_bytes(attempt->out, text, length);
}

static bool attempt_with(demangler *run, const char *name, int options, struct out *out)
{
	struct attempt attempt = {.out = out, .start = out->size};

	if (!setjmp(attempt.give_up) && run(name, options, append, &attempt))
		return true;
	out->size = attempt.start;
	return false;
}

static bool demangle_bare(struct out *out, const char *name, enum demangle_style style)
{
	int options = style == DEMANGLE_FULL ? DMGL_PARAMS | DMGL_ANSI : 0;

	/*
	 * Legacy Rust names are valid C++ too, so Rust goes first. The C++ demangler's own limit
	 * refuses every name of over 1,024 characters; MANGLED_LENGTH_MAX bounds its stack instead.
	 */
	return attempt_with(rust_demangle_callback, name, options, out) ||
	       attempt_with(cplus_demangle_v3_callback, name, options | DMGL_NO_RECURSE_LIMIT, out);
}

bool demangle(struct out *out, const char *name, enum demangle_style style)
{
	const char *suffix = strchrnul(name, '@');
	size_t length = suffix - name;
	char bare[MANGLED_LENGTH_MAX + 1];

	if ((starts_with(name, "_Z") || starts_with(name, "_R") || starts_with(name, "_GLOBAL_")) &&
	    length <= MANGLED_LENGTH_MAX) {
		memcpy(bare, name, length);
		bare[length] = '\0';
		if (demangle_bare(out, bare, style)) {
			if (style == DEMANGLE_FULL || !strcmp(suffix, "@plt"))
				out_string(out, suffix);
			return true;
		}
	}
	out_string(out, name);
	return false;
}
