/* Turns the records that announce code into dsos and mappings. Private to the folder. */
#pragma once

#include "machine/machine.h"

MUST_USE struct sonde_error *machine_apply_mmap(struct machine *machine,
						const struct record *record);
MUST_USE struct sonde_error *machine_apply_ksymbol(struct machine *machine,
						   const struct record *record);
