/*
 * Tracepoint records of any Linux kernel: their fields, and their text as the event's "print fmt"
 * gives it. Formats and records may be hostile.
 *
 * Set a sonde_tracefmt up on one thread. After that, any number may read and print at once.
 */
#ifndef SONDE_TRACEFMT_H
#define SONDE_TRACEFMT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <sonde/error.h>

#ifdef __cplusplus
extern "C" {
#endif

struct sonde_tracefmt;	 /* the formats of one kernel; it owns the other two */
struct sonde_tracepoint; /* one event's format */
struct sonde_field;

/* For a kernel whose long has 4 or 8 bytes. */
SONDE_API struct sonde_error *sonde_tracefmt_create(unsigned long_size, bool big_endian,
						    struct sonde_tracefmt **formats);

/* Accepts NULL. */
SONDE_API void sonde_tracefmt_destroy(struct sonde_tracefmt *formats);

/*
 * These two apply to the formats that are added after them.
 *
 * BTF gives the constants and structs that a print fmt only names. It must be the same kernel's:
 * `directory` is a copy of its /sys/kernel/btf, or NULL for the running kernel. It is read only if
 * a format needs it. The release, as from `uname -r`, decides the kernel's text for system calls.
 */
SONDE_API struct sonde_error *sonde_tracefmt_use_btf(struct sonde_tracefmt *formats,
						     const char *directory);
SONDE_API void sonde_tracefmt_set_release(struct sonde_tracefmt *formats, const char *release);

enum sonde_text_style {
	SONDE_STYLE_PERF,   /* 0xffff8881, (nil), name+0x1c */
	SONDE_STYLE_KERNEL, /* as in tracefs's trace file, with pointers unhashed */
};

struct sonde_symbol {
	const char *name;
	const char *module; /* NULL in the kernel itself */
	uint64_t start, size;
};

/* Fills in the kernel symbol that holds an address, or returns false. */
typedef bool sonde_symbol_finder(void *context, uint64_t address, enum sonde_text_style style,
				 struct sonde_symbol *symbol);

/* Either gives names to "%pS" and its like. The path is /proc/kallsyms, or a copy of it. */
SONDE_API struct sonde_error *sonde_tracefmt_use_kallsyms(struct sonde_tracefmt *formats,
							  const char *path);
SONDE_API void sonde_tracefmt_set_symbol_finder(struct sonde_tracefmt *formats,
						sonde_symbol_finder *find, void *context);

/* Takes the text of tracefs's printk_formats, which gives strings in kernel memory. */
SONDE_API struct sonde_error *sonde_tracefmt_add_strings(struct sonde_tracefmt *formats,
							 const char *text, size_t size);

/* Takes the text of events/SYSTEM/EVENT/format. `tracepoint` may be NULL. */
SONDE_API struct sonde_error *sonde_tracefmt_add(struct sonde_tracefmt *formats, const char *system,
						 const char *text, size_t size,
						 const struct sonde_tracepoint **tracepoint);

/* These give NULL if there is no such event. A record starts at its common_type field. */
SONDE_API const struct sonde_tracepoint *
sonde_tracefmt_find_id(const struct sonde_tracefmt *formats, uint64_t id);
SONDE_API const struct sonde_tracepoint *
sonde_tracefmt_find_record(const struct sonde_tracefmt *formats, const void *record, size_t size);

SONDE_API const char *sonde_tracepoint_system(const struct sonde_tracepoint *tracepoint);
SONDE_API const char *sonde_tracepoint_name(const struct sonde_tracepoint *tracepoint);
SONDE_API uint32_t sonde_tracepoint_id(const struct sonde_tracepoint *tracepoint);

/* In the format's order, common fields first. NULL past the last, or for an unknown name. */
SONDE_API const struct sonde_field *
sonde_tracepoint_field(const struct sonde_tracepoint *tracepoint, size_t index);
SONDE_API const struct sonde_field *
sonde_tracepoint_find_field(const struct sonde_tracepoint *tracepoint, const char *name);

enum sonde_field_kind {
	SONDE_FIELD_INTEGER,
	SONDE_FIELD_POINTER,
	SONDE_FIELD_TEXT,  /* an array of char, fixed or dynamic */
	SONDE_FIELD_ARRAY, /* of integers, fixed or dynamic */
	SONDE_FIELD_BYTES, /* a struct or a union */
};

SONDE_API const char *sonde_field_name(const struct sonde_field *field);
SONDE_API enum sonde_field_kind sonde_field_kind(const struct sonde_field *field);
SONDE_API bool sonde_field_is_signed(const struct sonde_field *field);
SONDE_API size_t sonde_field_offset(const struct sonde_field *field);
SONDE_API size_t sonde_field_size(const struct sonde_field *field);
/* These two describe an item if the field is an array. */
SONDE_API const char *sonde_field_type(const struct sonde_field *field);
SONDE_API size_t sonde_field_item_size(const struct sonde_field *field);

/* Where a field's bytes are within a record, or a dynamic field's data. */
SONDE_API struct sonde_error *sonde_tracepoint_read_bytes(const struct sonde_tracepoint *tracepoint,
							  const struct sonde_field *field,
							  const void *record, size_t size,
							  const void **data, size_t *data_size);

/* A number (index 0) or an item of an array, in the host's byte order and extended by its sign. */
SONDE_API struct sonde_error *
sonde_tracepoint_read_integer(const struct sonde_tracepoint *tracepoint,
			      const struct sonde_field *field, const void *record, size_t size,
			      size_t index, uint64_t *value);

/* Start with a zeroed one, use it for any number of records, and then free() `data`. */
struct sonde_text {
	char *data; /* followed by a zero byte; not escaped for any terminal */
	size_t length, capacity;
	/*
	 * NULL if the text is complete. Otherwise the first thing it had to do without, such as a
	 * kernel function's name; raw fields, as in "<op=13>", or a number stand in its place.
	 */
	const char *missing;
};

/* Fails only for a record that is too short or points outside itself, or without memory. */
SONDE_API struct sonde_error *sonde_tracepoint_print(const struct sonde_tracepoint *tracepoint,
						     const void *record, size_t size,
						     enum sonde_text_style style,
						     struct sonde_text *text);

#ifdef __cplusplus
}
#endif

#endif
