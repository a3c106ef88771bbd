/* Every command, in the order of `sonde --help`. The includer defines COMMAND. */
COMMAND(stat)
COMMAND(list)
COMMAND(flame)
COMMAND(export)
COMMAND(archive)
