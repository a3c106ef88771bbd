#include "cli/event_flag.h"

struct sonde_error *event_flag_parse(void *target, const char *value)
{
	struct event_flag *flag = target;
	CLEANUP(out_deinit) struct out names = {0};

	if (!is_transient_probe(value))
		return event_list_parse(flag->events, value);
	flag->probes.warnings = &cli_warnings;
	TRY(transient_probes_add(&flag->probes, value, &names));
	TRY_ALLOC(out_text(&names));
	return event_list_parse(flag->events, out_text(&names));
}

void event_flag_deinit(struct event_flag *flag)
{
	transient_probes_deinit(&flag->probes);
}
