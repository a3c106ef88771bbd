#include "base/gzip.h"

#include <libdeflate.h>

enum {
	LEVEL = 2 /* about twice as fast as the usual 6, and a few percent larger */
};

struct sonde_error *out_gzip(struct out *out, const void *data, size_t size)
{
	struct libdeflate_compressor *deflater = libdeflate_alloc_compressor(LEVEL);

	TRY_ALLOC(deflater);

	size_t room = libdeflate_gzip_compress_bound(deflater, size);
	char *to = out_reserve(out, room);

	if (to)
		out->size += libdeflate_gzip_compress(deflater, data, size, to, room);
	libdeflate_free_compressor(deflater);
	return to ? NULL : out_flush(out);
}
