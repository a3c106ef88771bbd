/* Diagnostics on standard error. */
#include <stdarg.h>
#include <stdio.h>

#include "base/escape.h"
#include "base/text.h"
#include "cli/cli.h"

static void print_message(const char *kind, const char *message)
{
	CLEANUP(out_deinit) struct out out = out_to_fd(STDERR_FILENO);
	struct span rest = span_of(message), line;

	out_printf(&out, "sonde: %s", kind);
	while (span_next(&rest, '\n', &line)) {
		out_printable(&out, line.text, line.length);
		out_char(&out, '\n');
	}
	sonde_error_free(out_flush(&out));
}

static void print_formatted(const char *format, va_list arguments)
{
	char *message;

	if (vasprintf(&message, format, arguments) < 0) {
		print_message("", "out of memory");
		return;
	}
	print_message("", message);
	free(message);
}

void cli_note(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_formatted(format, arguments);
	va_end(arguments);
}

static void print_note(UNUSED void *context, const char *message)
{
	cli_note("%s", message);
}

const struct warning_sink cli_notes = {.emit = print_note};

static void print_warning(UNUSED void *context, const char *message)
{
	print_message("warning: ", message);
}

const struct warning_sink cli_warnings = {.emit = print_warning};

int cli_finish(struct sonde_error *error)
{
	if (!error)
		return EXIT_RESULT;
	print_message("", sonde_error_message(error));
	sonde_error_free(error);
	return EXIT_NO_RESULT;
}

int cli_usage_error(const struct command *command, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_formatted(format, arguments);
	va_end(arguments);
	fprintf(stderr, "Try 'sonde %s --help'.\n", command->name);
	return EXIT_USAGE;
}

int cli_usage_failure(const struct command *command, struct sonde_error *error)
{
	int status = cli_usage_error(command, "%s", sonde_error_message(error));

	sonde_error_free(error);
	return status;
}
