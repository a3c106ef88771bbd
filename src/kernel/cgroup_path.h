/* The names of version 2 cgroups. */
#pragma once

#include "base/error.h"

/* The path of a cgroup below its file system, which the caller frees. NULL if it is not found. */
char *cgroup_path_of(u64 id);

/* The id of the cgroup whose directory this is. */
MUST_USE struct sonde_error *cgroup_id_of(const char *directory, u64 *id);
