/* usage: at_time SECONDS COMMAND... Runs a command with the clock set to that. Only for a guest. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct timespec now, then = {.tv_sec = argc > 2 ? strtoll(argv[1], NULL, 10) : 0};
	int status = 1;

	if (argc < 3 || clock_gettime(CLOCK_REALTIME, &now) || clock_settime(CLOCK_REALTIME, &then))
		return 2;
	if (!fork())
		_exit(execvp(argv[2], argv + 2));
	wait(&status);
	clock_settime(CLOCK_REALTIME, &now);
	/* A program with 32-bit times could not even stat these otherwise. */
	futimens(STDOUT_FILENO, NULL);
	futimens(STDERR_FILENO, NULL);
	utimensat(AT_FDCWD, ".", NULL, 0);
	return status != 0;
}
