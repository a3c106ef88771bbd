/* Every command, in the order of `sonde --help`. The includer defines COMMAND. */
