/*
 * Prints one tracepoint record of this machine's kind, with libsonde.
 * usage: print_event FORMAT-FILE RECORD-FILE
 */
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>

#include <sonde/tracefmt.h>

static size_t read_file(const char *path, char *buffer, size_t capacity)
{
	FILE *file = fopen(path, "rb");

	if (!file) {
		perror(path);
		exit(1);
	}

	size_t size = fread(buffer, 1, capacity, file);

	fclose(file);
	return size;
}

int main(int argc, char **argv)
{
	static char format[1 << 20], record[1 << 16];

	if (argc != 3) {
		fputs("usage: print_event FORMAT-FILE RECORD-FILE\n", stderr);
		return 2;
	}

	size_t format_size = read_file(argv[1], format, sizeof(format));
	size_t record_size = read_file(argv[2], record, sizeof(record));
	struct sonde_tracefmt *formats = NULL;
	const struct sonde_tracepoint *tracepoint = NULL;
	struct sonde_text text = {0};
	struct sonde_error *error =
		sonde_tracefmt_create(sizeof(long), BYTE_ORDER == BIG_ENDIAN, &formats);

	if (!error)
		error = sonde_tracefmt_add(formats, "example", format, format_size, &tracepoint);
	if (!error)
		error = sonde_tracepoint_print(tracepoint, record, record_size, SONDE_STYLE_KERNEL,
					       &text);
	if (error)
		fprintf(stderr, "%s\n", sonde_error_message(error));
	else
		printf("%s: %s\n", sonde_tracepoint_name(tracepoint), text.data);

	int status = error != NULL;

	sonde_error_free(error);
	free(text.data);
	sonde_tracefmt_destroy(formats);
	return status;
}
