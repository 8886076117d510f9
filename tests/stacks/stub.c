/*
 * stub MILLISECONDS: spends that much CPU time in a PLT stub. A stub is one jump, where some CPUs seldom take an
 * interrupt, so this one is made to jump to itself. In a program that is not position-independent, a library function's
 * address is that of its stub.
 */
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "fixture.h"

static long (*volatile stub)(long);

FRAME void shape_stub(void)
{
	stub(0);
	STAY();
}

int main(int argc, char **argv)
{
	require(argc == 2);
	stub = labs;
	void *function = dlsym(RTLD_NEXT, "labs");
	/* The stubs' pointers follow the dynamic section. */
	void *volatile *slot = (void *volatile *)_DYNAMIC;
	while (*slot != function)
		slot++;
	*slot = (void *)stub;

	long ms = strtol(argv[1], NULL, 10);
	signal(SIGPROF, _exit);
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value = { ms / 1000, ms % 1000 * 1000 } }, NULL);
	shape_stub();
	return EXIT_FAILURE;
}
