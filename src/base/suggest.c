#include "base/suggest.h"

#include <ctype.h>
#include <stdio.h>

enum {
	CHARACTERS_PER_EDIT = 3,
	EDITS_MAX = 3,
};

/* Insertions, deletions, changes and swaps of neighbours, ignoring case; or more than `limit`. */
static unsigned edit_distance(const char *a, size_t a_length, const char *b, size_t b_length,
			      unsigned limit)
{
	u8 rows[3][SUGGESTION_LENGTH_MAX + 1] = {0};

	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		u8 *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
		unsigned least = row[0] = i;

		for (size_t j = 1; j <= b_length; j++) {
			bool differ = tolower((u8)a[i - 1]) != tolower((u8)b[j - 1]);
			int edits = MIN(above[j - 1] + differ, MIN(above[j], row[j - 1]) + 1);

			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				edits = MIN(edits, two_above[j - 2] + 1);
			row[j] = edits;
			least = MIN(least, row[j]);
		}
		if (least > limit)
			return least;
	}
	return rows[a_length % 3][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *name)
{
	size_t wanted_length = strlen(suggestion->wanted), length = strlen(name);
	size_t longer = MAX(wanted_length, length);
	unsigned limit = MIN((wanted_length + 1) / CHARACTERS_PER_EDIT, EDITS_MAX);

	if (longer > SUGGESTION_LENGTH_MAX || longer - MIN(wanted_length, length) > limit ||
	    !strcmp(name, suggestion->wanted))
		return;

	unsigned distance = edit_distance(suggestion->wanted, wanted_length, name, length, limit);

	if (distance > limit || (suggestion->best[0] && distance >= suggestion->distance))
		return;
	memcpy(suggestion->best, name, length + 1);
	suggestion->distance = distance;
}

struct suggestion_text suggestion_text(const struct suggestion *suggestion)
{
	struct suggestion_text result = {""};

	if (suggestion->best[0])
		snprintf(result.text, sizeof(result.text), "; did you mean '%s'?",
			 suggestion->best);
	return result;
}
