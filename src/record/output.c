#include "record/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"

#define PRIVATE_MODE 0600 /* stack copies and kernel addresses are secrets */

static struct sonde_error *open_standard_output(struct output *output)
{
	if (isatty(STDOUT_FILENO))
		return error_new("standard output is a terminal; pipe -o - into a reader");
	output->path = "standard output";
	output->fd = STDOUT_FILENO;
	output->is_pipe = true;
	return NULL;
}

struct sonde_error *output_open(struct output *output, const char *path)
{
	AUTO_FREE char *name = NULL;
	struct stat status;

	*output = (struct output){.path = path};
	if (!strcmp(path, "-"))
		return open_standard_output(output);

	bool exists = !stat(path, &status), is_regular = exists && S_ISREG(status.st_mode);

	if (is_regular && status.st_size) {
		TRY_ALLOC(name = malloc(strlen(path) + sizeof(".XXXXXX")));
		stpcpy(stpcpy(name, path), ".XXXXXX");
		output->fd = mkostemp(name, O_CLOEXEC);
	} else {
		TRY_ALLOC(exists || (name = strdup(path)));
		output->fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, PRIVATE_MODE);
	}
	if (output->fd < 0)
		return error_system(errno, "cannot create %s", path);
	output->is_open = true;
	output->unfinished = TAKE(name);
	output->is_pipe = lseek(output->fd, 0, SEEK_CUR) < 0;
	if (is_regular && fchmod(output->fd, PRIVATE_MODE))
		return error_system(errno, "cannot make %s private", path);
	return NULL;
}

struct sonde_error *output_open_piece(struct output *output, const char *base)
{
	struct stat status;

	*output = (struct output){.piece_path = text_printf("%s-unfinished-XXXXXX", base)};
	TRY_ALLOC(output->path = output->piece_path);
	if (!stat(base, &status) && !S_ISREG(status.st_mode))
		return error_new("%s is not a file, so pieces cannot be named after it", base);
	output->fd = mkostemp(output->piece_path, O_CLOEXEC);
	if (output->fd < 0)
		return error_system(errno, "cannot create a piece of %s", base);
	output->is_open = true;
	TRY_ALLOC(output->unfinished = strdup(output->path));
	return NULL;
}

struct sonde_error *output_commit(struct output *output)
{
	AUTO_FREE char *old = malloc(strlen(output->path) + sizeof(".old"));

	TRY_ALLOC(old);
	stpcpy(stpcpy(old, output->path), ".old");
	if (output->unfinished && strcmp(output->unfinished, output->path) != 0) {
		if (rename(output->path, old) && errno != ENOENT)
			return error_system(errno, "cannot move %s to %s", output->path, old);
		if (rename(output->unfinished, output->path))
			return error_system(errno, "cannot create %s", output->path);
	}
	free(TAKE(output->unfinished));
	return NULL;
}

struct sonde_error *output_close(struct output *output)
{
	bool failed = output->is_open && close(output->fd);

	output->is_open = false;
	return failed ? error_system(errno, "cannot write %s", output->path) : NULL;
}

void output_deinit(struct output *output)
{
	sonde_error_free(output_close(output));
	if (output->unfinished)
		unlink(output->unfinished);
	free(TAKE(output->piece_path));
	free(TAKE(output->unfinished));
}
