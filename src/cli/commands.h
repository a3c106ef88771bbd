/* Every command, in the order of `sonde --help`. The includer defines COMMAND. */
COMMAND(record)
COMMAND(stat)
COMMAND(list)
COMMAND(flame)
COMMAND(export)
COMMAND(archive)
COMMAND(trace)
COMMAND(ply)
