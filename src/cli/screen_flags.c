#include "cli/screen_flags.h"

struct sonde_error *screen_choose(const struct screen_flags *flags, bool implies_text,
				  struct browser **browser)
{
	/* As in perf, --stdio wins. */
	if (flags->is_stdio || (implies_text && !flags->is_tui))
		return NULL;

	struct sonde_error *error = browser_create(&cli_warnings, browser);

	if (flags->is_tui)
		return error_wrap(error, "--tui");
	sonde_error_free(error);
	return NULL;
}
