/*
 * usage: paced COUNT GAP. Calls getppid() COUNT times, no more often than every GAP nanoseconds,
 * and prints the calls a second that it reached.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	long count = strtol(argv[1], NULL, 10), gap = strtol(argv[2], NULL, 10);
	double start = now();

	for (long i = 0; i < count; i++) {
		double next = gap ? now() + gap : 0;

		syscall(SYS_getppid);
		while (gap && now() < next)
			continue;
	}
	printf("%.0f\n", count * 1e9 / (now() - start));
	return 0;
}
