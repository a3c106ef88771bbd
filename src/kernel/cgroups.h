/* The cgroup file system. */
#pragma once

#include "kernel/proc.h"

/* Opens a cgroup's directory, by its path below the cgroup file system. */
MUST_USE struct sonde_error *cgroup_open(const char *name, int *fd);

/* Where the hierarchy that perf events follow is mounted. The caller frees it. */
MUST_USE struct sonde_error *cgroup_mount_point(char **path);

/* `path` leads from the cgroup where the visit began, which is "/". */
typedef struct sonde_error *cgroup_visitor(void *context, int directory_fd, const char *path);

/* Visits a cgroup and all those below it. */
MUST_USE struct sonde_error *cgroup_visit(int fd, cgroup_visitor *visit, void *context);

/* Appends the processes in a cgroup and in all those below it. */
MUST_USE struct sonde_error *cgroup_list_processes(int fd, struct pid_list *list);
