/* Two named threads, with recursion and inlined code, for a fifth of a second. */
#include <pthread.h>
#include <sys/prctl.h>

#define FRAME __attribute__((noinline))

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void churn(long count)
{
	while (count--)
		sink += count;
}

FRAME void left(void)
{
	churn(3000000);
}

FRAME void right(void)
{
	churn(1000000);
}

FRAME void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		left();
	right();
	sink++;
}

FRAME void *thread_main(void *argument)
{
	prctl(PR_SET_NAME, "second");
	for (int i = 0; i < 6; i++)
		descend(1);
	return argument;
}

int main(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, thread_main, NULL);
	for (int depth = 0; depth < 7; depth++)
		descend(depth);
	return pthread_join(thread, NULL);
}
