#include <errno.h>
#include <inttypes.h>
#include <pthread.h>

#include "base/text.h"
#include "cli/profile_input.h"
#include "cli/result_file.h"
#include "view/flame_profile.h"

struct flame_job {
	struct profile_input input;
	const char *output, *title;
	struct flame_graph graph;
	/* Prints each warning, and keeps it for the graph. */
	struct warning_sink warnings;
	pthread_mutex_t warnings_lock;
	struct out default_title;
};

static void flame_job_deinit(struct flame_job *job)
{
	profile_input_deinit(&job->input);
	flame_deinit(&job->graph);
	out_deinit(&job->default_title);
}

static void keep_warning(void *context, const char *message)
{
	struct flame_job *job = context;

	warning(&cli_warnings, "%s", message);
	pthread_mutex_lock(&job->warnings_lock);
	warning_from(&cli_warnings, flame_add_warning(&job->graph, message));
	pthread_mutex_unlock(&job->warnings_lock);
}

static bool is_svg(const char *path)
{
	return !strcasecmp(strrchr(path, '.') ?: "", ".svg");
}

static bool is_html(const char *path)
{
	const char *suffix = strrchr(path, '.') ?: "";

	return !strcasecmp(suffix, ".html") || !strcasecmp(suffix, ".htm") || !strcmp(path, "-");
}

static struct sonde_error *draw(struct flame_job *job, struct result_file *file)
{
	struct profile_input *input = &job->input;
	struct flame_amount total = {0};

	TRY(profile_input_read(input));
	TRY(flame_add_profile(&job->graph, input->profile, input->event));
	job->graph.title = job->title ?: input->session->reader->path;
	pthread_mutex_lock(&job->warnings_lock);

	struct sonde_error *error =
		(is_svg(job->output) ? flame_write_svg : flame_write_html)(&job->graph, &file->out);

	pthread_mutex_unlock(&job->warnings_lock);
	TRY(error_wrap(error, "%s", file->path));
	TRY(result_file_commit(file));
	vec_foreach(stack, &job->graph.stacks)
		flame_amount_add(&total, stack->amount);
	cli_note("wrote %s (%" PRIu64 " samples of %s)", file->path, total.samples,
		 job->graph.event);
	return NULL;
}

static struct sonde_error *run_job(struct flame_job *job)
{
	CLEANUP(result_file_deinit) struct result_file file = {0};

	TRY(flame_init(&job->graph));
	TRY(result_file_open(&file, job->output, input_path(&job->input.flags), DEFFILEMODE));
	return draw(job, &file);
}

static int run_flame(int argc, char **argv)
{
	CLEANUP(flame_job_deinit)
	struct flame_job job = {
		.output = "flame.html",
		.warnings = {keep_warning, &job},
		.warnings_lock = PTHREAD_MUTEX_INITIALIZER,
	};

	input_flags_init(&job.input.flags);
	job.input.flags.session.machine.search.warnings = &job.warnings;

	const struct option_spec options[] = {
		OPT_STRING('o', "output", "FILE", &job.output,
			   "a .html page or a .svg picture (default: flame.html)"),
		OPT_STRING(0, "title", "TEXT", &job.title, "default: the command, or the file"),
		OPT_STRING('e', "event", "NAME", &job.input.event_name,
			   "the event to record, or to show from a recording"),
		OPT_TABLE(job.input.flags.options),
		OPT_END,
	};
	int status = options_parse(&flame_command, options, &argc, &argv);

	if (status != OPTIONS_PARSED)
		return status;
	if (argc)
		return cli_usage_error(&flame_command,
				       "unexpected '%s'; name the recording with -i", argv[0]);
	if (!is_svg(job.output) && !is_html(job.output))
		return cli_usage_error(&flame_command, "%s: the output must end in .html or .svg",
				       job.output);
	return cli_finish(run_job(&job));
}

const struct command flame_command = {
	.name = "flame",
	.summary = "draw a flame graph of a command, a process or a recording",
	.usage = "[OPTION]... [-i FILE]",
	.examples = "sonde flame -i perf.data -o flame.svg",
	.run = run_flame,
};
