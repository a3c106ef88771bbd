#include "probe/transient.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* After we are killed, the kernel takes a moment to close our events. */
enum {
	RETRY_INTERVAL_US = 50000,
	RETRIES_MAX = 1200,
};

struct prefix {
	const char *text;
	bool is_kernel, is_return, is_marker;
};

static const struct prefix *find_prefix(const char *text)
{
	static const struct prefix prefixes[] = {
		{"uprobe:", false, false, false},  {"uretprobe:", false, true, false},
		{"usdt:", false, false, true},	   {"kprobe:", true, false, false},
		{"kretprobe:", true, true, false},
	};

	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
		if (starts_with(text, prefixes[i].text))
			return &prefixes[i];
	return NULL;
}

bool is_transient_probe(const char *text)
{
	return find_prefix(text);
}

/* The length of the path or the module at the start of the text; 0 if there is none. */
static size_t container_length(const struct prefix *prefix, const char *text)
{
	size_t length = strcspn(text, prefix->is_kernel ? ":@;%=. " : ":");
	const char *at_sign = memrchr(text, '@', length);

	if (text[length] != ':')
		return 0;
	if (prefix->is_kernel)
		return isalpha((u8)text[length + 1]) || text[length + 1] == '_' ? length : 0;
	return at_sign && isdigit((u8)text[length + 1]) && text[length + 2] != 'x'
		       ? (size_t)(at_sign - text)
		       : length;
}

static struct sonde_error *plan_probe(struct probe_plan *plan, const char *text,
				      const struct warning_sink *warnings)
{
	const struct probe_options options = {
		.search = {.use_debuginfod = true, .warnings = warnings}};
	const struct prefix *prefix = find_prefix(text);
	const char *rest = text + strlen(prefix->text), *container = NULL;
	size_t length = container_length(prefix, rest);
	AUTO(probe_target) struct probe_target *target = NULL;
	struct probe_request request;

	if (!length && !prefix->is_kernel)
		return error_new("expected %sPATH:%s", prefix->text,
				 prefix->is_marker ? "MARKER" : "FUNC");
	if (length) {
		TRY_ALLOC(container = arena_copy(&plan->arena, rest, length));
		rest += length + 1;
	}
	TRY_ALLOC(rest = arena_printf(&plan->arena, "%s%s", prefix->is_marker ? "%" : "", rest));
	TRY(probe_request_parse(&plan->arena, rest, &request));
	if (request.group)
		return error_new("a probe that lasts for one run has a group of its own");
	if (prefix->is_return && request.point.kind != POINT_ENTRY)
		return error_new("only a function can follow %s", prefix->text);
	if (prefix->is_return)
		request.point.kind = POINT_RETURN;
	TRY(prefix->is_kernel ? probe_target_open_kernel(&options, container, &target)
			      : probe_target_open_program(&options, container, &target));
	TRY(probe_target_check_running(target));
	return probe_plan_add(plan, target, &request);
}

static void sweep(const struct probe_registry *registry, const struct planned_event *event)
{
	for (int tries = 0; tries < RETRIES_MAX; tries++) {
		struct sonde_error *error = probe_registry_delete(registry, event->is_kernel,
								  event->group, event->name);
		bool is_busy = error && sonde_error_errno(error) == EBUSY;

		sonde_error_free(error);
		if (!is_busy)
			return;
		usleep(RETRY_INTERVAL_US);
	}
}

/*
 * It leaves our process group and holds none of our files, so it neither dies with us nor delays a
 * reader of our output. A byte on the lifeline says that nothing is left to do.
 */
static _Noreturn void run_janitor(const struct probe_registry *registry,
				  const struct probe_plan *plan, int lifeline)
{
	char byte;

	setsid();
	dup2(lifeline, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	if (read(STDIN_FILENO, &byte, sizeof(byte)) <= 0)
		vec_foreach(event, &plan->events)
			sweep(registry, event);
	_exit(EXIT_SUCCESS);
}

static struct sonde_error *start_janitor(const struct probe_registry *registry,
					 struct transient_probe *probe)
{
	sigset_t all, before;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return error_system(errno, "socketpair");
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);

	pid_t pid = fork();
	int errnum = errno;

	if (!pid) {
		close(ends[1]);
		run_janitor(registry, &probe->plan, ends[0]);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	close(ends[0]);
	if (pid < 0) {
		close(ends[1]);
		return error_system(errnum, "fork");
	}
	probe->janitor = pid;
	probe->lifeline = ends[1];
	return NULL;
}

struct sonde_error *transient_probes_add(struct transient_probes *probes, const char *text,
					 struct out *events)
{
	struct probe_registry *registry = &probes->registry;
	struct transient_probe *probe = vec_add(&probes->probes);

	TRY_ALLOC(probe);
	/* Read afresh, so that this probe's names differ from those of the ones before it. */
	TRY(probes->probes.count == 1 ? probe_registry_init(registry)
				      : probe_registry_reread(registry));

	struct probe_plan *plan = &probe->plan;

	plan->sites_max = PROBE_SITES_DEFAULT_MAX;
	plan->one_site_an_event = !registry->has_shared_events;
	TRY_ALLOC(plan->group = arena_printf(&plan->arena, "sonde_%d", getpid()));
	TRY(plan_probe(plan, text, probes->warnings));
	TRY(probe_registry_name(registry, plan, true));
	TRY(start_janitor(registry, probe));
	TRY(probe_registry_add(registry, plan, probes->warnings));
	vec_foreach(event, &plan->events)
		if (planned_event_is_added(event))
			out_printf(events, "%s%s:%s", events->size ? "," : "", event->group,
				   event->name);
	return out_flush(events);
}

void transient_probes_deinit(struct transient_probes *probes)
{
	vec_foreach(probe, &probes->probes) {
		bool is_clean =
			probe_registry_take_back(&probes->registry, &probe->plan, probes->warnings);

		/* If something else still records an event, the janitor goes on trying. */
		if (probe->janitor && is_clean && send(probe->lifeline, "", 1, MSG_NOSIGNAL) == 1)
			waitpid(probe->janitor, NULL, 0);
		if (probe->janitor)
			close(probe->lifeline);
		probe_plan_deinit(&probe->plan);
	}
	vec_deinit(&probes->probes);
	probe_registry_deinit(&probes->registry);
}
