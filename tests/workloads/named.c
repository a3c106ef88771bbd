/*
 * Spends its time in one function, whose name is given by -DNAME=..., and in one inlined there.
 * usage: named [MILLISECONDS]. It prints a line when it starts.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifndef NAME
#define NAME original
#endif

static volatile unsigned long counter;

static inline __attribute__((always_inline)) void inlined_step(void)
{
	for (int i = 0; i < 100000; i++)
		counter += i;
}

static __attribute__((noinline)) void NAME(void)
{
	inlined_step();
}

void spin(long milliseconds);

void spin(long milliseconds)
{
	clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);

	while (clock() < end)
		NAME();
}

int main(int argc, char **argv)
{
	puts("started");
	fflush(stdout);
	spin(argc > 1 ? atol(argv[1]) : 60);
	return 0;
}
