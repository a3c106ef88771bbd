/* The tests name its lines by number. */
/* clang-format off */
#include "rows.h"
static inline void later(int v);
volatile int sink;
static inline void note(int v)
{
	sink = v;
	__asm__ volatile("" ::: "memory");
}
__attribute__((noipa)) int work(int a)
{
	sink = a;
	publish(a);
	sink = 1;
	note(a);
	sink = 2;
	later(a);
	sink = 3;
	return a;
}
int main(void) { return work(41) != 41; }
static inline void later(int v)
{
	sink = v;
	__asm__ volatile("" ::: "memory");
}
