#include "object/build_id_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/text.h"
#include "object/host.h"
#include "object/internal.h"

enum {
	/*
	 * A larger file gets a hard link where it can. Rewriting it in place then spoils the entry,
	 * which is harmless: every reader checks the build id.
	 */
	COPY_SIZE_MAX = 16 << 20,
	KALLSYMS_SIZE_MAX = 1 << 30,
	FOLDER_MODE = 0755,
};

const char *const cache_entry_names[] = {
	[CACHE_ELF] = "elf",
	[CACHE_DEBUG] = "debug",
	[CACHE_VDSO] = "vdso",
	[CACHE_KALLSYMS] = "kallsyms",
};

char *build_id_cache_dir(void)
{
	const char *chosen = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");

	if (chosen && *chosen)
		return strdup(chosen);
	return home && *home ? text_printf("%s/.debug", home) : NULL;
}

struct build_id build_id_unpadded(const struct build_id *id)
{
	static const u8 zeros[BUILD_ID_MAX], usual_sizes[] = {8, 16};

	for (size_t i = 0; i < ARRAY_LEN(usual_sizes) && id->size == BUILD_ID_MAX; i++) {
		if (!memcmp(id->bytes + usual_sizes[i], zeros, BUILD_ID_MAX - usual_sizes[i]))
			return build_id_from(id->bytes, usual_sizes[i]);
	}
	return *id;
}

char *build_id_cache_link(const char *dir, const struct build_id *id)
{
	struct build_id unpadded = build_id_unpadded(id);
	struct build_id_text text = build_id_text(&unpadded);

	return text_printf("%s/.build-id/%.2s/%s", dir, text.hex, text.hex + 2);
}

char *build_id_cache_path(const char *dir, const struct build_id *id, enum cache_entry entry)
{
	AUTO_FREE char *link = build_id_cache_link(dir, id);
	struct stat status;

	if (!link)
		return NULL;
	/* Before perf 4.8 the link led to the one file itself. */
	if (entry != CACHE_DEBUG && !stat(link, &status) && S_ISREG(status.st_mode))
		return TAKE(link);
	return text_printf("%s/%s", link, cache_entry_names[entry]);
}

char *build_id_cache_folder(const char *path, const struct build_id *id)
{
	struct build_id unpadded = build_id_unpadded(id);
	AUTO_FREE char *confined = path_confined(path);

	if (!confined)
		return NULL;
	return text_printf("%s%s/%s", starts_with(confined, ".build-id") ? "_" : "", confined,
			   build_id_text(&unpadded).hex);
}

/* An entry on its way in. It gets its name only once it is whole, and its link after that. */
struct addition {
	struct arena arena;
	const char *link, *link_target;
	const char *path, *unfinished;
};

static void addition_deinit(struct addition *addition)
{
	if (addition->unfinished)
		unlink(addition->unfinished);
	arena_deinit(&addition->arena);
}

static struct sonde_error *make_parent(const char *path)
{
	AUTO_FREE char *parent = strndup(path, strrchr(path, '/') - path);

	TRY_ALLOC(parent);
	return make_directories(parent, FOLDER_MODE);
}

static struct sonde_error *begin(struct addition *addition, const char *dir, const char *path,
				 const struct build_id *id, enum cache_entry entry)
{
	AUTO_FREE char *folder = build_id_cache_folder(path, id);
	AUTO_FREE char *link = build_id_cache_link(dir, id);
	struct arena *arena = &addition->arena;

	TRY_ALLOC(folder && link);
	addition->link = arena_strdup(arena, link);
	addition->link_target = arena_printf(arena, "../../%s", folder);
	addition->path = arena_printf(arena, "%s/%s/%s", dir, folder, cache_entry_names[entry]);
	addition->unfinished = arena_printf(arena, "%s/%s/unfinished.%d", dir, folder, gettid());
	TRY_ALLOC(addition->link && addition->link_target && addition->path &&
		  addition->unfinished);
	TRY(make_parent(addition->path));
	unlink(addition->unfinished);
	return make_parent(addition->link);
}

static struct sonde_error *finish(const struct addition *addition)
{
	if (rename(addition->unfinished, addition->path))
		return error_system(errno, "cannot create %s", addition->path);
	unlink(addition->unfinished); /* which rename() leaves if both names are of one file */
	if (symlink(addition->link_target, addition->unfinished) ||
	    rename(addition->unfinished, addition->link))
		return error_system(errno, "cannot create %s", addition->link);
	return NULL;
}

/* Shares the blocks of `source_fd`, which may be -1, where the file system can. */
static struct sonde_error *write_copy(const struct addition *addition, int source_fd,
				      struct bytes contents, mode_t mode)
{
	AUTO_CLOSE int fd =
		open(addition->unfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	int errnum = fd < 0 ? errno : 0;

	if (!errnum && (source_fd < 0 || ioctl(fd, FICLONE, source_fd)))
		errnum = write_fully(fd, contents.data, contents.size);
	return errnum ? error_system(errnum, "cannot write %s", addition->path) : NULL;
}

static bool holds(const char *dir, const struct build_id *id, enum cache_entry entry)
{
	AUTO_FREE char *path = build_id_cache_path(dir, id, entry);
	struct build_id stored;

	if (!path || entry == CACHE_KALLSYMS)
		return path && !access(path, R_OK);
	sonde_error_free(build_id_of_file(path, &stored));
	return build_id_matches(id, &stored);
}

struct sonde_error *build_id_cache_add(const char *dir, const char *path, const char *source,
				       const struct build_id *id)
{
	CLEANUP(addition_deinit) struct addition addition = {0};
	AUTO(object) struct object *object = NULL;
	AUTO_CLOSE int fd = -1;
	struct stat status;

	if (holds(dir, id, CACHE_ELF))
		return NULL;
	TRY(file_open_regular(source, &fd, &status));
	TRY(object_from_fd(fd, &status, source, &object));
	if (!build_id_matches(id, &object->build_id))
		return error_with_errno(ESTALE, "%s: replaced by another build", path);
	TRY(begin(&addition, dir, path, id, CACHE_ELF));
	if (status.st_size <= COPY_SIZE_MAX ||
	    linkat(AT_FDCWD, source, AT_FDCWD, addition.unfinished, AT_SYMLINK_FOLLOW))
		TRY(write_copy(&addition, fd, object->file,
			       S_IRUSR | S_IWUSR | (status.st_mode & S_IROTH)));
	return finish(&addition);
}

static struct sonde_error *add_bytes(const char *dir, const char *name, const struct build_id *id,
				     enum cache_entry entry, struct bytes contents)
{
	CLEANUP(addition_deinit) struct addition addition = {0};

	TRY(begin(&addition, dir, name, id, entry));
	/* Private, since kallsyms gives away where the kernel is. */
	TRY(write_copy(&addition, -1, contents, S_IRUSR | S_IWUSR));
	return finish(&addition);
}

struct sonde_error *build_id_cache_add_vdso(const char *dir)
{
	struct build_id id = host_vdso_build_id();

	if (!id.size || holds(dir, &id, CACHE_VDSO))
		return NULL;
	return add_bytes(dir, "[vdso]", &id, CACHE_VDSO, host_vdso_image());
}

struct sonde_error *build_id_cache_add_kallsyms(const char *dir)
{
	CLEANUP(out_deinit) struct out text = {0};
	struct build_id id = host_kernel_build_id();

	if (!id.size || holds(dir, &id, CACHE_KALLSYMS) || !host_shows_kernel_addresses())
		return NULL;
	TRY(file_read("/proc/kallsyms", KALLSYMS_SIZE_MAX, &text));
	return add_bytes(dir, "[kernel.kallsyms]", &id, CACHE_KALLSYMS,
			 (struct bytes){(u8 *)text.data, text.size});
}
