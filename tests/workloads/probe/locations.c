/* The tests name its lines by number. */
/* clang-format off */
volatile long sink;
struct span { long lo, hi; }; struct small { int x, y; };
__attribute__((noipa)) long step(long v) { return sink = v; }
__attribute__((noipa)) long work(long a, long b)
{
	long kept = b, next = b + 5, k = 1234;
	step(a);
	step(0);
	step(k);
	sink = kept;
	return 0;
}
__attribute__((noipa)) long span(struct span s) { return s.hi - s.lo; }
__attribute__((noipa)) int small(struct small s) { return s.x - s.y; }
int main(void) { work(11, 22); span((struct span){ 100, 200 }); small((struct small){ 1, 2 }); return 0; }
