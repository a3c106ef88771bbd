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

/* Where an entry is, if it is there at all. The caller frees it. NULL without memory. */
char *build_id_cache_path(const char *dir, const struct build_id *id, enum cache_entry entry);

/* PATH/ID, made safe to put under any folder. The caller frees it. NULL without memory. */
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
