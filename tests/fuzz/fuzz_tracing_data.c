/* The input is the tracing data of a recording. */
#include "fuzz.h"

#include "tracefmt/tracing_data.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	AUTO(sonde_tracefmt) struct sonde_tracefmt *formats = NULL;
	struct bytes bytes = {data, size};

	sonde_error_free(tracing_data_create_formats(bytes, &formats)
				 ?: tracing_data_add_formats(bytes, formats, NULL));
	return 0;
}
