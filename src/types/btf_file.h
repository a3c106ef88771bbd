/* One BTF file, checked and indexed, as raw records. Private to this folder. */
#pragma once

#include <linux/btf.h>

#include "base/intmap.h"
#include "base/out.h"
#include "base/vec.h"

struct btf_file {
	const char *module;    /* NULL for vmlinux */
	struct btf_file *base; /* a module's ids and strings go on from vmlinux's */
	struct btf_types *owner;
	bool is_loaded, big_endian;

	const u32 *words; /* the type section, in the host's byte order */
	const char *strings;
	u32 first_id, first_string, strings_size;
	VEC(u32) starts; /* where each type begins, in words */
	VEC(u8) kinds;

	/* Scanning is cheaper than hashing every name until there have been several look-ups. */
	unsigned scans;
	u32 *buckets, *chain;

	struct intmap built; /* id -> struct type */
	struct bytes mapping;
	struct out buffer;
	u32 *converted;
};

/* Both expect `base` to be set. */
MUST_USE struct sonde_error *btf_file_read(struct btf_file *file, const char *path);
MUST_USE struct sonde_error *btf_file_parse(struct btf_file *file, struct bytes contents);
void btf_file_deinit(struct btf_file *file);

/* These two reach into the base. They give NULL for an unknown id, and an empty or bad name. */
const struct btf_type *btf_file_type(const struct btf_file *file, u32 id);
const char *btf_file_name(const struct btf_file *file, u32 offset);

#define BTF_KIND_BIT(kind) (1U << (kind))

/* The first type of this file after id `after` whose kind is among the bits of `kinds`, or 0. */
u32 btf_file_next(const struct btf_file *file, u32 kinds, u32 after);

/* The first type of this file with this name and one of these kinds, or 0. */
u32 btf_file_find(struct btf_file *file, u32 kinds, const char *name);
