/*
 * Calls whose probes cost far more than they do. For each round it prints the nanoseconds around the call of c_caller()
 * by its own clock, and those of the work in it. Usage: costs ROUNDS CALLEES WORK_NS [stuck]
 */
#include <dowse/probe.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "../user_providers/fixture.h"

static long now_ns(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* The kernel emulates its first instruction and the jump. It steps the first of c_stepped(), and x86-64's return. */
void c_emulated(void), c_stepped(void);
#define FUNCTION(name, code)                                                                                           \
	__asm__(".text\n.globl " name "\n.type " name ", %function\n.balign 16\n" name ":\n.cfi_startproc\n" code      \
		"\nret\n.cfi_endproc\n.size " name ", . - " name)
#ifdef __x86_64__
FUNCTION("c_emulated", "jmp 1f\n1: jmp 2f\n2:");
FUNCTION("c_stepped", "mov %rdi, %rax");
#else
FUNCTION("c_emulated", "b 1f\n1:");
FUNCTION("c_stepped", "mov x0, x1");
#endif

OPAQUE long c_caller(long callees, long work_ns, int is_stuck)
{
	long worked = 0;
	for (long i = 0; i < callees; i++) {
		c_emulated();
		c_stepped();
		DOWSE_PROBE(costs, start);
		DOWSE_PROBE(costs, done);
		if (!work_ns)
			continue;
		const long start = now_ns();
		while (now_ns() - start < work_ns)
			continue;
		worked += work_ns;
	}
	if (is_stuck)
		raise(SIGKILL);
	return worked;
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (long rounds = atol(argv[1]); rounds--;) {
		const long start = now_ns(), worked = c_caller(atol(argv[2]), atol(argv[3]), argc > 4 && !rounds);
		printf("truth %ld %ld\n", now_ns() - start, worked);
	}
	return 0;
}
