/* usage: getppid COUNT [wait]. Makes that many calls; with "wait", once a line has been read. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	char line;

	if (argc < 2 || (argc > 2 && read(STDIN_FILENO, &line, 1) != 1))
		return 2;
	for (long count = strtol(argv[1], NULL, 10); count > 0; count--)
		syscall(SYS_getppid);
	return 0;
}
