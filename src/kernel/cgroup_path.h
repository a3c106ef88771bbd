/* The names of version 2 cgroups. */
#pragma once

#include "base/base.h"

/* The path of a cgroup below its file system, which the caller frees. NULL if it is not found. */
char *cgroup_path_of(u64 id);
