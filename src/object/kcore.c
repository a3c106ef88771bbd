#include "object/kcore.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>

#define KCORE_PATH "/proc/kcore"

struct sonde_error *kcore_create(struct kcore **created)
{
	AUTO(kcore) struct kcore *kcore = calloc(1, sizeof(*kcore));

	TRY_ALLOC(kcore);
	kcore->fd = open(KCORE_PATH, O_RDONLY | O_CLOEXEC);
	if (kcore->fd < 0)
		return error_system(errno, KCORE_PATH);
	TRY(symbols_from_kallsyms("/proc/kallsyms", &kcore->symbols));
	*created = TAKE(kcore);
	return NULL;
}

void kcore_destroy(struct kcore *kcore)
{
	if (!kcore)
		return;
	close_indirect(&kcore->fd);
	symbols_destroy(kcore->symbols);
	free(kcore);
}

static bool read_at(const struct kcore *kcore, u64 offset, void *bytes, size_t size)
{
	return pread(kcore->fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

/* It is an ELF core file of this machine's kind, as large as the address space, and unmappable. */
struct sonde_error *kcore_read(const struct kcore *kcore, u64 address, void *bytes, size_t size)
{
	ElfW(Ehdr) header;
	ElfW(Phdr) segment;

	if (!read_at(kcore, 0, &header, sizeof(header)) || header.e_phentsize != sizeof(segment))
		return error_new(KCORE_PATH " is not a core file for this program's word size");
	for (size_t i = 0; i < header.e_phnum; i++) {
		if (!read_at(kcore, header.e_phoff + i * sizeof(segment), &segment,
			     sizeof(segment)))
			break;

		u64 skipped = address - segment.p_vaddr;

		if (segment.p_type == PT_LOAD && skipped < segment.p_filesz &&
		    size <= segment.p_filesz - skipped &&
		    read_at(kcore, segment.p_offset + skipped, bytes, size))
			return NULL;
	}
	return error_new(KCORE_PATH " has nothing at %#" PRIx64, address);
}
