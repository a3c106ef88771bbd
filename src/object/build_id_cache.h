/*
 * Copies of the files that recordings refer to, in perf's layout, so that each tool finds the
 * other's. DIR/PATH/ID/elf is a copy, and DIR/.build-id/I/D links to its folder. Any number of
 * threads and processes may add at once.
 */
#pragma once

#include "object/object.h"

/* $PERF_BUILDID_DIR, or else ~/.debug. The caller frees it. NULL if there is no home. */
char *build_id_cache_dir(void);

/* What a folder of the cache may hold. */
enum cache_entry {
	CACHE_ELF,
	CACHE_DEBUG,
	CACHE_VDSO,
	CACHE_KALLSYMS,
};

extern const char *const cache_entry_names[];

/* Where an entry is, if it is there at all. The caller frees it. NULL without memory. */
char *build_id_cache_path(const char *dir, const struct build_id *id, enum cache_entry entry);

/* The same for DIR/.build-id/I/D, and for PATH/ID, which never leads out of the cache. */
char *build_id_cache_link(const char *dir, const struct build_id *id);
char *build_id_cache_folder(const char *path, const struct build_id *id);

/*
 * Stores the file at `source` (which may be under /proc/PID) as the one recorded as `path`. Does
 * nothing if the id is there already, and fails with ESTALE if the file has another.
 */
MUST_USE struct sonde_error *build_id_cache_add(const char *dir, const char *path,
						const char *source, const struct build_id *id);

/* This process's vDSO. */
MUST_USE struct sonde_error *build_id_cache_add_vdso(const char *dir);

/* The running kernel's kallsyms: slow the first time, and nothing if addresses are hidden. */
MUST_USE struct sonde_error *build_id_cache_add_kallsyms(const char *dir);
