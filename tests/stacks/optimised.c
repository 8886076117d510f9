/*
 * optimised step: steps through a probe one instruction at a time, and calls getppid() from the handler at each.
 * optimised: after a line of input, fires the probe until it is killed.
 */
#include <dowse/probe.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fixture.h"

enum { TRAP_FLAG = 0x100 };

static volatile bool is_stepping;

FRAME static void on_step(UNUSED int signal, UNUSED siginfo_t *info, void *context)
{
	greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
	syscall(SYS_getppid);
	*flags = is_stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}

FRAME static void leaf(void)
{
	DOWSE_PROBE(optimised, fire);
}

/* Leaves return addresses all over the stack below it, for a wrong walk to find. */
FRAME static void litter(void)
{
	void *volatile words[64];
	for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++)
		words[i] = __builtin_return_address(0);
}

FRAME static void decoy(void)
{
	litter();
	STAY();
}

FRAME static void caller(bool steps)
{
	decoy();
	is_stepping = steps;
	if (steps)
		__asm__ volatile("int3");
	leaf();
	is_stepping = false;
}

int main(int argc, UNUSED char **argv)
{
	if (argc > 1) {
		sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_step, .sa_flags = SA_SIGINFO }, NULL);
		caller(false);
		caller(true);
		return 0;
	}
	require(getchar() != EOF);
	for (;;)
		caller(false);
}
