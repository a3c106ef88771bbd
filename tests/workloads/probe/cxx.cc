/* The tests name its lines by number. */
/* clang-format off */
#define KEEP __attribute__((noipa))
namespace geo {
struct Base { int id = 7; };
struct Box : Base {
	int w = 3;
	KEEP int add(int v) { return w + v; }
	KEEP long add(long v, long u) { return w + v + u; }
};
KEEP int area(const Box &b) { return b.w * b.w; }
}
template <class T> KEEP T twice(T v) { return v + v; }
KEEP int add(int v) { return v + 1; }
int main() { geo::Box b; b.add(1); b.add(2L, 3L); add(4); area(b); twice(5); twice(6L); return 0; }
