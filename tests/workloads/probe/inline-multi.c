/* The tests name its lines by number. */
/* clang-format off */
volatile int sink;
static inline __attribute__((always_inline)) int scale(int v, int k)
{
	int r = v * k;
	sink = r;
	return r;
}
__attribute__((noipa)) int one(int a) { sink = 0; return scale(a, 3); }
__attribute__((noipa)) int two(int a, int b) { sink = 0; return scale(a + 1, b); }
__attribute__((noipa)) int three(void) { sink = 0; return scale(-7, 5); }
int main(void) { one(10); two(20, 4); three(); return 0; }
