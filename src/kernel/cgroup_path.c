#include "kernel/cgroup_path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/text.h"

enum {
	FILEID_KERNFS = 0xfe
};

/* The caller frees it. NULL if there is none. */
static char *unified_mount_point(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char strings[2 * PATH_MAX], *path = NULL;
	struct mntent mount;

	if (!mounts)
		return NULL;
	while (!path && getmntent_r(mounts, &mount, strings, sizeof(strings)))
		if (!strcmp(mount.mnt_type, "cgroup2"))
			path = strdup(mount.mnt_dir);
	endmntent(mounts);
	return path;
}

/* A cgroup's id is the file handle of its directory. */
char *cgroup_path_of(u64 id)
{
	AUTO_FREE struct file_handle *handle = malloc(sizeof(*handle) + sizeof(id));
	AUTO_FREE char *root = unified_mount_point();
	char link[sizeof("/proc/self/fd/-2147483648")], path[PATH_MAX] = "";

	if (!root || !handle)
		return NULL;
	handle->handle_bytes = sizeof(id);
	handle->handle_type = FILEID_KERNFS;
	memcpy(handle->f_handle, &id, sizeof(id));

	AUTO_CLOSE int root_fd = open(root, O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int fd = open_by_handle_at(root_fd, handle, O_PATH | O_CLOEXEC);

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) < 0 || !starts_with(path, root))
		return NULL;
	return strdup(path[strlen(root)] ? path + strlen(root) : "/");
}

struct sonde_error *cgroup_id_of(const char *directory, u64 *id)
{
	struct statfs system;
	struct stat status;

	if (stat(directory, &status) || statfs(directory, &system))
		return error_system(errno, "%s", directory);
	if (system.f_type != CGROUP2_SUPER_MAGIC || !S_ISDIR(status.st_mode))
		return error_new("%s is not a directory of the version 2 cgroup file system",
				 directory);
	*id = status.st_ino;
	return NULL;
}
