#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#undef error_new
#undef error_system
#undef error_with_errno
#undef error_no_memory

struct sonde_error {
	int errnum;
	char *message;
};

/* Needs no allocation, and is never written to or freed. */
static const struct sonde_error no_memory = {ENOMEM, "out of memory"};

struct sonde_error *error_no_memory(void)
{
	return (struct sonde_error *)&no_memory;
}

static struct sonde_error *error_create(int errnum, const char *cause, const char *format,
					va_list arguments)
{
	AUTO_FREE struct sonde_error *error = malloc(sizeof(*error));
	char *text;

	TRY_ALLOC(error && vasprintf(&text, format, arguments) >= 0);
	error->errnum = errnum;
	error->message = text;
	if (cause) {
		int length = asprintf(&error->message, "%s: %s", text, cause);

		free(text);
		TRY_ALLOC(length >= 0);
	}
	return TAKE(error);
}

struct sonde_error *error_new(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	struct sonde_error *error = error_create(0, NULL, format, arguments);
	va_end(arguments);
	return error;
}

struct sonde_error *error_system(int errnum, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	struct sonde_error *error = error_create(errnum, strerror(errnum), format, arguments);
	va_end(arguments);
	return error;
}

struct sonde_error *error_with_errno(int errnum, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	struct sonde_error *error = error_create(errnum, NULL, format, arguments);
	va_end(arguments);
	return error;
}

struct sonde_error *error_wrap(struct sonde_error *cause, const char *format, ...)
{
	va_list arguments;

	if (!cause)
		return NULL;
	va_start(arguments, format);
	struct sonde_error *error = error_create(cause->errnum, cause->message, format, arguments);
	va_end(arguments);
	sonde_error_free(cause);
	return error;
}

const char *sonde_error_message(const struct sonde_error *error)
{
	return error->message;
}

int sonde_error_errno(const struct sonde_error *error)
{
	return error->errnum;
}

void sonde_error_free(struct sonde_error *error)
{
	if (!error || error == &no_memory)
		return;
	free(error->message);
	free(error);
}

void warning(const struct warning_sink *sink, const char *format, ...)
{
	va_list arguments;

	if (!sink)
		return;
	va_start(arguments, format);
	warning_from(sink, error_create(0, NULL, format, arguments));
	va_end(arguments);
}

void warning_from(const struct warning_sink *sink, struct sonde_error *error)
{
	if (sink && error)
		sink->emit(sink->context, error->message);
	sonde_error_free(error);
}
