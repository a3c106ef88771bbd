#include "cli/result_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

struct sonde_error *result_spares_input(const char *path, const char *input)
{
	struct stat ours, theirs;

	if (input && !stat(path, &ours) && !stat(input, &theirs) && ours.st_dev == theirs.st_dev &&
	    ours.st_ino == theirs.st_ino)
		return error_new("%s: the output would replace the recording", path);
	return NULL;
}

static struct sonde_error *open_beside(struct result_file *file, mode_t mode)
{
	char *unfinished;

	/* Write through a link, rather than over it. */
	TRY_ALLOC(file->destination = realpath(file->path, NULL) ?: strdup(file->path));
	TRY_ALLOC(asprintf(&unfinished, "%s.%d.tmp", file->destination, getpid()) >= 0);
	file->unfinished = unfinished;
	file->out = out_to_fd(open(unfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
	return NULL;
}

struct sonde_error *result_file_open(struct result_file *file, const char *path, const char *input,
				     mode_t mode)
{
	struct stat status;
	bool exists = !stat(path, &status);

	*file = (struct result_file){.path = path};
	if (!strcmp(path, "-")) {
		file->path = "standard output";
		file->out = out_to_fd(dup(STDOUT_FILENO));
	} else {
		TRY(result_spares_input(path, input));
		if (exists && !S_ISREG(status.st_mode))
			file->out = out_to_fd(open(path, O_WRONLY | O_CLOEXEC));
		else
			TRY(open_beside(file, mode));
	}
	return file->out.fd < 0 ? error_system(errno, "cannot write %s", file->path) : NULL;
}

struct sonde_error *result_file_commit(struct result_file *file)
{
	TRY(error_wrap(out_flush(&file->out), "%s", file->path));
	file->out.has_fd = false;
	if (close(file->out.fd) ||
	    (file->unfinished && rename(file->unfinished, file->destination)))
		return error_system(errno, "cannot write %s", file->path);
	free(TAKE(file->unfinished));
	return NULL;
}

void result_file_deinit(struct result_file *file)
{
	if (file->unfinished && file->out.fd >= 0)
		unlink(file->unfinished);
	if (file->out.has_fd)
		close_indirect(&file->out.fd);
	out_deinit(&file->out);
	free(file->unfinished);
	free(file->destination);
}
