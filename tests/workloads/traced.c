/*
 * usage: traced MODE COUNT [THREADS]. Each thread does COUNT times what the mode says:
 *
 *   calls     main -> work -> outer -> target(i, "text"), which returns 2 * i
 *   syscalls  getppid()
 *   markers   a USDT probe, and another only while its semaphore is raised
 *   wait      as calls, once a line has been read
 *   exec      as calls, then becomes /bin/true
 */
#define _GNU_SOURCE 1
#define _SDT_HAS_SEMAPHORES 1 /* NOLINT */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	THREADS_MAX = 16
};

__attribute__((section(".probes"))) volatile unsigned short sample_always_semaphore;
__attribute__((section(".probes"))) volatile unsigned short sample_guarded_semaphore;

static const char *mode;
static long count;
static char text[8];
static int next_cpu;

long target(long number, const char *string);
long outer(long number);
void *work(void *is_thread);

__attribute__((noinline)) long target(long number, const char *string)
{
	return string[0] ? 2 * number : 0;
}

__attribute__((noinline)) long outer(long number)
{
	return target(number, text) + 1;
}

/* Threads go to different CPUs, so that they really do run at once. */
static void take_a_cpu(void)
{
	cpu_set_t allowed, one;
	int turn = __atomic_fetch_add(&next_cpu, 1, __ATOMIC_RELAXED);

	sched_getaffinity(0, sizeof(allowed), &allowed);
	turn %= CPU_COUNT(&allowed);
	CPU_ZERO(&one);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !turn--)
			CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
}

static void fire_markers(long i)
{
	DTRACE_PROBE3(sample, always, i, (int)-i, (const char *)text);
	if (sample_guarded_semaphore)
		DTRACE_PROBE1(sample, guarded, i);
}

void *work(void *is_thread)
{
	int calls_kernel = !strcmp(mode, "syscalls"), has_markers = !strcmp(mode, "markers");

	if (is_thread)
		take_a_cpu();
	for (long i = 0; i < count; i++) {
		if (calls_kernel)
			syscall(SYS_getppid);
		else if (has_markers)
			fire_markers(i);
		else
			outer(i);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS_MAX];
	long thread_count = argc > 3 ? strtol(argv[3], NULL, 10) : 0;

	if (argc < 3 || thread_count > THREADS_MAX)
		return 2;
	mode = argv[1];
	count = strtol(argv[2], NULL, 10);
	snprintf(text, sizeof(text), "text");
	if (!strcmp(mode, "wait") && (puts("ready") < 0 || fflush(stdout) || getchar() == EOF))
		return 2;
	for (long i = 0; i < thread_count; i++)
		pthread_create(&threads[i], NULL, work, threads);
	for (long i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	if (!thread_count)
		work(NULL);
	if (!strcmp(mode, "exec"))
		execl("/bin/true", "true", NULL);
	return 0;
}
