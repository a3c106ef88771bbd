/* The tests name its lines by number. */
/* clang-format off */
extern volatile int sink;
static inline void publish(int v)
{
	sink = v;
	__asm__ volatile("" ::: "memory");
}
