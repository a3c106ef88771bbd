/* Passes awkward structs and many arguments, and prints what a script should find in them. */
#include <stdint.h>
#include <stdio.h>

/* The tests paste the text between these two marks into their script. */
/* declarations */
#define ROWS 2
#define SQUARE(x) ((x) * (x))

enum colour {
	RED = -1,
	GREEN,
	BLUE = 1 << 4
};

typedef unsigned short port_t;

struct packed {
	char tag;
	uint32_t value;
	int16_t last;
} __attribute__((packed));

struct shape {
	char name[8];
	signed char tiny;
	int low : 3, : 2, middle : 11;
	unsigned flag : 1;
	long long wide : 40;
	int : 0;
	enum colour colour;
	union {
		port_t port;
		unsigned char octets[4];
	};
	struct {
		long x, y;
	} corners[ROWS];
	short grid[ROWS][SQUARE(2)];
	void (*callback)(int, char *);
	const char *label;
	const char **words;
	struct packed packed;
	struct shape *next;
};
/* end */

long take(struct shape *shape, long index, long c, long d, long e, long f, long g, long h, long i,
	  long j);

/* Being weak, it is neither inlined nor given another calling convention. */
__attribute__((weak)) long take(struct shape *shape, long index, long c, long d, long e, long f,
				long g, long h, long i, long j)
{
	return shape->tiny + index + c + d + e + f + g + h + i + j - 1000;
}

int main(void)
{
	const char *words[] = {"one", "two", "", "four", NULL};
	struct shape second = {.name = "second", .tiny = 2};
	struct shape first = {
		.name = {'f', 'u', 'l', 'l', 'n', 'a', 'm', 'e'},
		.tiny = -7,
		.low = -3,
		.middle = 1000,
		.flag = 1,
		.wide = -500000000000,
		.colour = RED,
		.octets = {10, 0, 0, 200},
		.corners = {{1, -2}, {3, -4}},
		.grid = {{1, 2, 3, 4}, {-5, -6, -7, -8}},
		.label = "a label",
		.words = words,
		.packed = {'t', 0xdeadbeef, -9},
		.next = &second,
	};

	/* Printing the strings also brings their page into memory. */
	printf("%zu %zu %s %s %d\n", sizeof(first), (size_t)((char *)&first.next - (char *)&first),
	       first.label, words[0], first.port);
	fflush(stdout);
	return take(&first, 1, 3, 4, 5, 6, 7, 8, 9, 10) > 0;
}
