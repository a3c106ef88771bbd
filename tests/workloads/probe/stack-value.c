/* The tests name its lines by number. */
/* clang-format off */
volatile long sink; long table[2] = { 77, 88 };
__attribute__((noipa)) long work(long *p)
{
	long *q = p + 1, *g = table;
	sink = 1;
	sink = 2;
	return *q + *g;
}
int main(void) { long v[2] = { 5, 6 }; return work(v) != 83; }
