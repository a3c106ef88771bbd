#include "corpus.h"

#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <zstd.h>

#include "base/file.h"
#include "tracefmt/tokens.h"

enum {
	TAR_BLOCK = 512,
	TAR_NAME_SIZE = 100,
	TAR_SIZE_AT = 124,
	TAR_TYPE_AT = 156,
	TAR_LONG_NAME = 'L',
};

const struct corpus_kernel corpus_kernels[] = {
	{"6.1", 8, false},	  {"6.1-rt", 8, false},	  {"6.12", 8, false},
	{"6.12-arm64", 8, false}, {"6.1-i386", 4, false}, {"6.1-s390x", 8, true},
};

static struct sonde_error *unpack(struct corpus *corpus, const char *pattern, const char *kernel,
				  struct span *text)
{
	CLEANUP(file_unmap) struct bytes packed = {0};
	CLEANUP(out_deinit) struct out plain = {0};
	char path[PATH_MAX];
	size_t status = 1;

	snprintf(path, sizeof(path), pattern, kernel);
	TRY(file_map(path, &packed));

	ZSTD_DStream *stream = ZSTD_createDStream();
	ZSTD_inBuffer input = {packed.data, packed.size, 0};

	while (stream && status && !ZSTD_isError(status) &&
	       out_reserve(&plain, ZSTD_DStreamOutSize())) {
		ZSTD_outBuffer output = {plain.data, plain.capacity - 1, plain.size};

		status = ZSTD_decompressStream(stream, &output, &input);
		plain.size = output.pos;
	}
	ZSTD_freeDStream(stream);
	if (status)
		return error_new("%s: cannot decompress", path);
	*text = (struct span){arena_copy(&corpus->arena, plain.data, plain.size), plain.size};
	TRY_ALLOC(text->text);
	return NULL;
}

static const char *copy(struct corpus *corpus, struct span text)
{
	return arena_copy(&corpus->arena, text.text, text.length) ?: "";
}

static struct sonde_error *read_archive(struct corpus *corpus, struct span archive)
{
	const char *long_name = NULL;

	for (const char *at = archive.text; at < archive.text + archive.length && *at;) {
		struct span contents = {at + TAR_BLOCK, strtoul(at + TAR_SIZE_AT, NULL, 8)};
		const char *name = long_name ?: copy(corpus, (struct span){at, TAR_NAME_SIZE});

		long_name = at[TAR_TYPE_AT] == TAR_LONG_NAME ? contents.text : NULL;
		if (ends_with(name, "/printk_formats")) {
			corpus->printk_formats = contents;
		} else if (ends_with(name, "/format")) {
			const char *system = strstr(name, "/events/") + strlen("/events/");

			system = copy(corpus, (struct span){system, strcspn(system, "/")});
			TRY_ALLOC(vec_push(&corpus->formats,
					   (struct corpus_format){system, contents}));
		}
		at = contents.text + ALIGN_UP(contents.length, TAR_BLOCK);
	}
	return NULL;
}

static struct sonde_error *read_row(struct corpus *corpus, struct span line)
{
	struct span event = {0}, hex = {0}, escaped = {0};

	span_next(&line, '\t', &event);
	span_next(&line, '\t', &hex);
	span_next(&line, '\t', &escaped);

	u8 *record = arena_alloc(&corpus->arena, hex.length / 2);
	char *text = arena_alloc(&corpus->arena, escaped.length + 1);
	u64 byte;

	TRY_ALLOC(record && text);
	for (size_t i = 0; i < hex.length / 2; i++)
		record[i] = span_to_u64((struct span){hex.text + 2 * i, 2}, 16, &byte) ? byte : 0;
	fmt_unescape(escaped, text);
	TRY_ALLOC(vec_push(&corpus->rows, (struct corpus_row){copy(corpus, event),
							      {record, hex.length / 2},
							      text,
							      copy(corpus, line)}));
	return NULL;
}

struct sonde_error *corpus_init(struct corpus *corpus, const struct corpus_kernel *kernel)
{
	struct span archive = {0}, rows = {0}, line;

	*corpus = (struct corpus){0};
	TRY(unpack(corpus, CORPUS_DIRECTORY "/formats/%s.tar.zst", kernel->name, &archive));
	TRY(unpack(corpus, CORPUS_DIRECTORY "/oracle/%s.tsv.zst", kernel->name, &rows));
	TRY(unpack(corpus, CORPUS_DIRECTORY "/oracle/%s.kallsyms.zst", kernel->name,
		   &corpus->kallsyms));
	TRY(read_archive(corpus, archive));
	while (span_next(&rows, '\n', &line))
		TRY(read_row(corpus, line));
	return NULL;
}

void corpus_deinit(struct corpus *corpus)
{
	vec_deinit(&corpus->formats);
	vec_deinit(&corpus->rows);
	arena_deinit(&corpus->arena);
}

static struct sonde_error *use_kallsyms(struct sonde_tracefmt *formats, struct span text)
{
	AUTO_CLOSE int fd = memfd_create("kallsyms", 0);
	char path[PATH_MAX];

	if (write_fully(fd, text.text, text.length))
		return error_new("cannot make a copy of kallsyms");
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return sonde_tracefmt_use_kallsyms(formats, path);
}

struct sonde_error *corpus_create_formats(struct corpus *corpus, const struct corpus_kernel *kernel,
					  struct sonde_tracefmt **formats)
{
	TRY(sonde_tracefmt_create(kernel->long_size, kernel->big_endian, formats));
	sonde_tracefmt_set_release(*formats, kernel->name);
	TRY(use_kallsyms(*formats, corpus->kallsyms));
	vec_foreach(format, &corpus->formats)
		TRY(sonde_tracefmt_add(*formats, format->system, format->text.text,
				       format->text.length, NULL));
	return sonde_tracefmt_add_strings(*formats, corpus->printk_formats.text,
					  corpus->printk_formats.length);
}
