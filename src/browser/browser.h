/*
 * browser: reports and annotations on a terminal, and `top`. It is part of the program, and not of
 * the library.
 *
 * What is shown knows nothing of screens:
 *
 *   listing.h         a report's lines: sorted, zoomed and searched
 *   branches.h        the callers or callees under one line
 *   viewport.h        which of those are open, and the cursor
 *   annotate_model.h  a function's annotation, and the cursor
 *   feed.h            samples as they are taken; top_text.h prints them
 *   notices.h         warnings
 *
 * The rest is left out of a build without the `ui` option, where absent.c stands for it:
 *
 *   terminal.h        ncurses
 *   ui.h, dialogs.h   what screens share
 *   table_screen.h, annotate_screen.h
 */
#pragma once

#include "browser/annotate_model.h"
#include "browser/feed.h"
#include "browser/listing.h"

struct browser;

/*
 * Fails, saying why, if there can be no screen. Nothing is drawn yet. Call it while the process has
 * one thread.
 */
MUST_USE struct sonde_error *browser_create(const struct warning_sink *outlet,
					    struct browser **browser);

/* Passes the warnings that came while the screen was up on to the outlet. */
void browser_destroy(struct browser *browser);
DEFINE_AUTO(browser)

/* For every warning, from the session's opening on. It must outlive the session. */
const struct warning_sink *browser_warnings(struct browser *browser);

/* These return when the user quits. */

/* Reads the session to its end first. */
MUST_USE struct sonde_error *browse_report(struct browser *browser, struct session *session,
					   const struct report_options *options,
					   bool shows_topology);

/* The feed has begun, with the options that the listing gave. */
MUST_USE struct sonde_error *browse_feed(struct browser *browser, struct feed *feed,
					 struct listing *listing);

/* The profile ignores the code filter, which only chooses the functions that are offered. */
MUST_USE struct sonde_error *browse_functions(struct browser *browser, struct profile *profile,
					      struct annotate_settings *settings);
