/* What makes a probe fire at the wrong time, or show the wrong value. */
/* clang-format off */
#include <sys/sdt.h>

#define KEEP __attribute__((noinline))
#define TWICE(statement) do { statement; statement; } while (0)

struct opaque;
struct opaque *make_opaque(void);
struct pair { long first, second; };
struct __attribute__((packed)) tight { char tag; unsigned wide : 27; long long after; };
extern int exported;
int read_exported(void);
volatile int sink;
static volatile int level = 1;

KEEP void escape(void *pointer) { __asm__ volatile("" : : "r"(pointer) : "memory"); }

KEEP int count_down(int n)
{
	do
		sink = n;
	while (--n);
	return n;
}

KEEP void address_taken(int v, struct pair pair)
{
	escape(&v);
	escape(&pair);
}

static inline __attribute__((always_inline)) void overwrite(int v)
{
	v = 5;
	sink = v;
}

static inline __attribute__((always_inline)) void replace(int v)
{
	v = 5;
	sink = v;
}

KEEP void stores_late(int v)
{
	replace(v);
	escape(&v);
}

KEEP void macros(int v)
{
	overwrite(v);
	TWICE(escape(0));
	for (int i = 0; i < 3; i++)
		escape((char *)0 + i);
}

KEEP int shadows(int v)
{
	static volatile int calls = 40;

	escape(0);
	{
		int v = sink + 70;

		escape(&v);
		calls++;
	}
	return v + calls;
}

KEEP void reach(struct opaque *opaque, struct tight *tight, int a, int b, int c, int d, int stacked)
{
	escape(opaque);
	sink = tight->tag + a + b + c + d + stacked + level;
}

int main(int argc, char **argv)
{
	struct tight tight = {'t', 0x7654321, -9};

	exported = 23;
	count_down(argc + 2);
	address_taken(argc + 6, (struct pair){argc + 7, argc + 8});
	stores_late(argc);
	macros(argc + 10);
	shadows(argc);
	reach(make_opaque(), &tight, argc, argc, argc, argc, argc + 76);
	STAP_PROBE3(app, tick, -argc, sink, 7);
	return read_exported() != 23;
}
