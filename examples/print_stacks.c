/*
 * Prints each sample of a recording with its stack, with libsonde.
 * usage: print_stacks RECORDING
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <sonde/recording.h>

static void print_warning(void *program, const char *message)
{
	fprintf(stderr, "%s: warning: %s\n", (const char *)program, message);
}

static void print_frame(const struct sonde_frame *frame, uint64_t address)
{
	printf("\t%" PRIx64 " ", address);
	if (frame->function)
		printf("%s", frame->function);
	else
		printf("[%s]", sonde_name_status_text(frame->status));
	if (frame->file)
		printf(" at %s:%" PRIu32, frame->file, frame->line);
	if (frame->module)
		printf(" (%s)", frame->is_inlined ? "inlined" : frame->module->path);
	putchar('\n');
}

static void print_tracepoint(const struct sonde_sample *sample, struct sonde_text *text)
{
	struct sonde_error *error = sonde_tracepoint_print(
		sample->event->tracepoint, sample->raw, sample->raw_size, SONDE_STYLE_PERF, text);

	printf(" %s", error ? sonde_error_message(error) : text->data);
	sonde_error_free(error);
}

static void print_sample(const struct sonde_sample *sample, struct sonde_text *text)
{
	printf("%s %" PRIu32 " %" PRIu64 " %" PRIu64 " %s:", sample->comm, sample->tid,
	       sample->time_ns, sample->period, sample->event->name);
	if (sample->event->tracepoint)
		print_tracepoint(sample, text);
	putchar('\n');
	for (size_t i = 0; i < sample->frame_count; i++)
		print_frame(sample->frames[i], sample->addresses[i]);
	if (sample->stack_end != SONDE_STACK_WHOLE)
		printf("\t[stack %s]\n", sonde_stack_end_text(sample->stack_end));
	putchar('\n');
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fputs("usage: print_stacks RECORDING\n", stderr);
		return 2;
	}

	struct sonde_recording_options options = {
		.size = sizeof(options),
		.on_warning = print_warning,
		.context = argv[0],
	};
	struct sonde_recording *recording;
	const struct sonde_sample *sample;
	struct sonde_text text = {0};
	struct sonde_error *error = sonde_recording_open(argv[1], &options, &recording);

	while (!error && !(error = sonde_recording_next(recording, &sample)) && sample)
		print_sample(sample, &text);
	if (error)
		fprintf(stderr, "%s: %s\n", argv[0], sonde_error_message(error));

	int status = error != NULL;

	sonde_error_free(error);
	free(text.data);
	sonde_recording_close(recording);
	return status;
}
