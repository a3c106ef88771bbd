/* Prints one table of a report. */
#pragma once

#include "view/report_table.h"

/* The one value that a filter leaves to a key, whose column is then dropped; or NULL. */
const char *settled_value(const struct report_cells *cells, const struct column *column);

MUST_USE struct sonde_error *print_table(struct report_table *table, struct out *out);
