/*
 * Functions of known cost. It calls one for a while, and prints how often, and the nanoseconds that a call takes in the
 * median of its rounds. Usage: timed FUNCTION ARGUMENT CALLS
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef __clang__
#define OPAQUE __attribute__((noinline))
#else
#define OPAQUE __attribute__((noipa))
#endif

enum { ROUNDS = 21 };

static double now_ns(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* Each step waits for the one before, so the time depends little on what else the core does. */
OPAQUE static unsigned long work(long steps)
{
	unsigned long state = 3;
	for (long i = 0; i < steps; i++) {
		state *= state;
		__asm__ volatile("" : "+r"(state));
	}
	return state;
}

/* On x86-64 its probes are single-stepped. */
OPAQUE static void timed_empty(__attribute__((unused)) long steps)
{
	__asm__ volatile("");
}

/* Its call, and the jump after that, are where the kernel can emulate its probes. */
OPAQUE static void timed_work(long steps)
{
	if (__builtin_expect(!work(steps), 0))
		abort();
}

OPAQUE static void timed_caller(long callees)
{
	for (long i = 0; i < callees; i++)
		timed_work(1);
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
	if (argc != 4) {
		fputs("usage: timed empty|work|caller ARGUMENT CALLS\n", stderr);
		return 2;
	}
	void (*const function)(long) = !strcmp(argv[1], "empty")  ? timed_empty
				       : !strcmp(argv[1], "work") ? timed_work
								  : timed_caller;
	const long argument = atol(argv[2]), calls = atol(argv[3]);
	double times[ROUNDS];
	for (int round = 0; round < ROUNDS; round++) {
		const double start = now_ns();
		for (long call = 0; call < calls; call++)
			function(argument);
		times[round] = (now_ns() - start) / (double)calls;
	}
	qsort(times, ROUNDS, sizeof(*times), compare);
	printf("calls: %ld\nns per call: %.1f\n", ROUNDS * calls, times[ROUNDS / 2]);
	return 0;
}
