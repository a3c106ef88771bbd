/* browser.h in a build without ncurses. No browser can be made, so the rest is never called. */
#include "browser/browser.h"

static struct sonde_error *absence(void)
{
	return error_new("this sonde was built without the terminal UI");
}

struct sonde_error *browser_create(UNUSED const struct warning_sink *outlet,
				   UNUSED struct browser **browser)
{
	return absence();
}

void browser_destroy(UNUSED struct browser *browser)
{
}

const struct warning_sink *browser_warnings(UNUSED struct browser *browser)
{
	return NULL;
}

struct sonde_error *browse_report(UNUSED struct browser *browser, UNUSED struct session *session,
				  UNUSED const struct report_options *options,
				  UNUSED bool shows_topology)
{
	return absence();
}

struct sonde_error *browse_feed(UNUSED struct browser *browser, UNUSED struct feed *feed,
				UNUSED struct listing *listing)
{
	return absence();
}

struct sonde_error *browse_functions(UNUSED struct browser *browser, UNUSED struct profile *profile,
				     UNUSED struct annotate_settings *settings)
{
	return absence();
}
