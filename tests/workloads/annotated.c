/* One hot function with inlined calls, a global, a call and a cold part. Tests find lines by tag.
 */
#include <stdio.h>
#include <stdlib.h>

volatile long total;

static inline long square(long x)
{
	return x * x % 1009; /* SQUARE */
}

static inline long twice(long x)
{
	return square(x) ^ square(x + total); /* TWICE */
}

__attribute__((noinline, cold)) static void complain(long sum)
{
	printf("%ld\n", sum);
}

__attribute__((noinline)) long helper(long x)
{
	return total += x;
}

__attribute__((noinline)) long work(long count)
{
	long sum = 0;

	for (long i = 0; i < count; i++) {
		sum += twice(i); /* CALL */
		if (sum == total - 1) {
			complain(sum); /* COLD */
			complain(total);
		}
		/* GAP */
		total += sum & 3; /* TOTAL */
	}
	return helper(sum) + rand();
}

int main(int argc, char **argv)
{
	return work(argc > 1 ? atol(argv[1]) : 0) == -1;
}
