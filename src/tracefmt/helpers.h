/* The functions that a print fmt may call. Their operands are in the kernel's order. */
#pragma once

#include "tracefmt/node.h"

/* Each takes the address of a locator. */
fmt_helper helper_data_loc, helper_rel_loc;

fmt_helper helper_print_symbolic;    /* (value), and a table */
fmt_helper helper_print_flags;	     /* (value, delimiter), and a table */
fmt_helper helper_print_hex;	     /* (bytes, count) */
fmt_helper helper_print_hex_str;     /* (bytes, count) */
fmt_helper helper_print_array;	     /* (items, count, item size) */
fmt_helper helper_print_bitmask;     /* (longs, size in bytes) */
fmt_helper helper_print_user_buffer; /* (bytes, count, how many the user passed) */
fmt_helper helper_byte_swap;	     /* (value) */
fmt_helper helper_text_end;	     /* trace_seq_buffer_ptr() */
fmt_helper helper_printf;	     /* trace_seq_printf(), with a program */
