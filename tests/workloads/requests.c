/* Passes its own types through a pointer to void. The tests name its lines by number. */
/* clang-format off */
enum method { GET = 1, POST = 7 };
typedef struct request { enum method method; const char *path; double load; } request_t;
volatile long sink;
short served = -3;
long serve(void *opaque, int length);
__attribute__((weak)) long serve(void *opaque, int length)
{
	request_t *request = opaque;
	long doubled = length * 2L;
	sink = request->method;
	sink = doubled;
	return served;
}
int main(void)
{
	char path[] = "/index";
	struct request request = { POST, path, 0.25 };
	served--;
	return serve(&request, 21) != -4;
}
