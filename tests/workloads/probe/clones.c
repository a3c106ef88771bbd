/* The tests name its lines by number. */
/* clang-format off */
volatile int sink;
struct pair { int a, b; };
static __attribute__((noinline)) int sum(struct pair *p) { sink = p->a; return p->a + p->b; }
static __attribute__((noinline)) int mul(int k, int v) { sink = v; return v * k; }
__attribute__((cold, noipa)) void complain(int v) { sink = v; }
__attribute__((noipa)) void step(int v) { sink = v; }

__attribute__((noipa)) int guard(int v)
{
	if (v < 0) {
		complain(v);
		sink = v * 3;
		return -1;
	}
	return v + 1;
}
int split(int v)
{
	if (__builtin_expect(v < 100, 1))
		return 0;
	step(v); step(v + 1); step(v + 2); step(v + 3); step(v + 4);
	step(v + 5); step(v + 6); step(v + 7); step(v + 8); step(v + 9);
	return v;
}
__attribute__((noipa)) int use(struct pair *p, int n) { return sum(p) + mul(7, n) + mul(7, n + 1) + split(n) + split(n + 200); }
int main(void) { struct pair p = { 3, 4 }; use(&p, 5); guard(1); guard(-2); return 0; }
