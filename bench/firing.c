/* Fires a probe, and prints the nanoseconds that a call takes in the median of its rounds. Usage: firing ROUNDS */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <dowse/probe.h>

enum { CALLS_PER_ROUND = 1000 };

static double now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

__attribute__((noinline)) static void serve(long request)
{
	DOWSE_PROBE(bench, request, request);
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
	size_t rounds = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
	double *times = rounds ? calloc(rounds, sizeof(*times)) : NULL;
	if (!times)
		return 2;
	for (size_t round = 0; round < rounds; round++) {
		double start = now_ns();
		for (long i = 0; i < CALLS_PER_ROUND; i++)
			serve(i);
		times[round] = (now_ns() - start) / CALLS_PER_ROUND;
	}
	qsort(times, rounds, sizeof(*times), compare);
	printf("ns per call: %.1f\n", times[rounds / 2]);
	free(times);
	return 0;
}
