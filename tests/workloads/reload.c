/* Runs spin() in each library in turn, and closes it, so that the next takes over its address. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		void (*spin)(long milliseconds) = library ? dlsym(library, "spin") : NULL;

		if (!spin)
			return 1;
		printf("%p\n", (void *)spin);
		spin(60);
		dlclose(library);
	}
	return 0;
}
