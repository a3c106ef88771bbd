/* The tests name its lines by number. */
/* clang-format off */
volatile int sink;
struct req { int id; long len; };
int total = 17;
__attribute__((noinline)) void step(int v) { sink = v; }
static inline int bump(int v) { step(v); return v + 1; }
__attribute__((noinline)) int work(struct req *r, int n)
{
	int acc = n * 2;
	step(acc);
	acc += bump(r->id);
	step(acc);
	return acc + total + r->len;
}
int main(int argc, char **argv) { struct req r = { 4 + argc, 99 }; return work(&r, 20 + argc) != 164; }
