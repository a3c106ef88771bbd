/* The other half of awkward.c: a struct that only this file defines, and a namesake of a static. */
struct opaque {
	int padding, secret;
};

int exported = 1;
static volatile int level = 2;

struct opaque *make_opaque(void)
{
	static struct opaque opaque = {0, 31};

	return &opaque;
}

int read_exported(void)
{
	return exported + level - 2;
}
