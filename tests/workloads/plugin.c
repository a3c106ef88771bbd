/* A library that calls back through a function called NAME. Its builds have the same layout. */
static __attribute__((noipa)) void NAME(void (*callback)(void))
{
	callback();
	__asm__ volatile("");
}

void enter(void (*callback)(void))
{
	NAME(callback);
	__asm__ volatile("");
}
