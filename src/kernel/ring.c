#include "kernel/ring.h"

#include <errno.h>
#include <sys/mman.h>

struct sonde_error *ring_init(struct ring *ring, int event_fd, size_t pages)
{
	size_t page_size = sysconf(_SC_PAGESIZE), size = pages * page_size;
	AUTO_FREE u8 *joined = malloc(UINT16_MAX);

	*ring = (struct ring){0};
	TRY_ALLOC(joined);

	u8 *mapping = mmap(NULL, page_size + size, PROT_READ | PROT_WRITE, MAP_SHARED, event_fd, 0);

	if (mapping == MAP_FAILED && errno == EPERM)
		return error_system(
			EPERM,
			"cannot lock %zu KB for a ring buffer (use a smaller -m, or raise "
			"kernel.perf_event_mlock_kb or ulimit -l)",
			size >> 10);
	if (mapping == MAP_FAILED)
		return error_system(errno, "cannot map a ring buffer of %zu KB", size >> 10);
	*ring = (struct ring){
		.control = (void *)mapping,
		.data = mapping + page_size,
		.size = size,
		.joined = TAKE(joined),
	};
	return NULL;
}

void ring_deinit(struct ring *ring)
{
	if (ring->control)
		munmap(ring->control, ring->data + ring->size - (const u8 *)ring->control);
	free(ring->joined);
	*ring = (struct ring){0};
}

const struct perf_event_header *ring_next(struct ring *ring, u64 *position, u64 head)
{
	size_t offset = *position & (ring->size - 1), to_end = ring->size - offset;
	const struct perf_event_header *record = (const void *)(ring->data + offset);

	if (*position == head)
		return NULL;
	*position += record->size;
	if (likely(record->size <= to_end))
		return record;
	memcpy(ring->joined, record, to_end);
	memcpy(ring->joined + to_end, ring->data, record->size - to_end);
	return (const void *)ring->joined;
}
