/* The fields of a record without its print fmt. A field outside the record is "?", or null. */
#pragma once

#include "base/out.h"
#include "tracefmt/format.h"

/* 7, 0xffff8881, text, {1,2}, or a struct's bytes in hexadecimal. Not escaped. */
void out_field_value(struct out *out, const struct trace_format *format,
		     const struct trace_field *field, struct bytes record);

/* "name=value" for each field that is not common. */
void out_fields(struct out *out, const struct trace_format *format, struct bytes record);

/* The members of the object below, without its braces. False if there are none. */
bool out_field_members_json(struct out *out, const struct trace_format *format,
			    struct bytes record);

/* The same fields as a JSON object. Pointers and structs are strings of hexadecimal digits. */
void out_fields_json(struct out *out, const struct trace_format *format, struct bytes record);
