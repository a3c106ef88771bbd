/* The tests name its lines by number. */
/* clang-format off */
struct rec {
	int id;
	unsigned a : 3, b : 7;
	int c : 5;
	union { int u; char raw[4]; };
	struct { short x, y; } in;
	int arr[3];
	int grid[2][3];
};
__attribute__((noipa)) int work(struct rec *s) { return s->id; }
int main(void)
{
	struct rec r = { 1000, 5, 99, -3, { 42 }, { 7, 8 }, { 10, 20, 30 }, { { 1, 2, 3 }, { 4, 5, 6 } } };
	return work(&r) != 1000;
}
