/* Nothing in a static sonde unwinds its own stack, and the tables for that are 6% of the file. */
SECTIONS {
	/DISCARD/ : { *(EXCLUDE_FILE(*crtbegin* *crtend*) .eh_frame) *(.gcc_except_table*) }
} INSERT AFTER .text;
