/* The tests name its lines by number. */
/* clang-format off */
struct user { const char *name; char tag[8]; };
int counter = 17;
char banner[] = "hello";
__thread int per_thread = 9;
__attribute__((noipa)) int work(const char *s, struct user *u, char **argv, double ratio)
{
	return s[0] + u->tag[0] + argv[0][0] + counter + banner[0] + per_thread + ratio;
}
int main(void)
{
	char s[] = "abc", n[] = "alice", a0[] = "zero", a1[] = "one", *argv[] = { a0, a1 };
	struct user u = { n, "admin" };
	return !work(s, &u, argv, 2.5);
}
