/*
 * Calls small functions of the usual shapes, and prints the nanoseconds that a call takes in the median of its rounds.
 * Usage: functions ROUNDS. functions.rs is the same in Rust.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CALLS_PER_ROUND = 500 };

#define KEPT __attribute__((noinline))

long helper(long a, long b);
long starts_with_branch(long a);
long starts_with_call(long a);
long starts_with_push(long a);
long starts_with_jump(long a);
long has_no_jump(long a);

static volatile long sink;

KEPT long helper(long a, long b)
{
	return a * sink + b;
}

KEPT long starts_with_branch(long a)
{
	if (a < 0)
		return helper(a, 1) - 1;
	return a + 1;
}

KEPT long starts_with_call(long a)
{
	return helper(a, a + 2) + 1;
}

KEPT long starts_with_push(long a)
{
	const long result = helper(a, 3);
	if (result < 0)
		abort();
	return result + a;
}

KEPT long starts_with_jump(long a)
{
	return helper(4, a);
}

KEPT long has_no_jump(long a)
{
	return 3 * a + 1;
}

static double now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
	static long (*volatile const functions[])(long) = { starts_with_branch, starts_with_call, starts_with_push,
							    starts_with_jump, has_no_jump };
	size_t rounds = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
	double *times = rounds ? calloc(rounds, sizeof(*times)) : NULL;
	if (!times)
		return 2;
	for (size_t round = 0; round < rounds; round++) {
		const double start = now_ns();
		for (long i = 0; i < CALLS_PER_ROUND; i++) {
			for (size_t which = 0; which < sizeof(functions) / sizeof(*functions); which++)
				functions[which](i);
		}
		times[round] = (now_ns() - start) / CALLS_PER_ROUND;
	}
	qsort(times, rounds, sizeof(*times), compare);
	printf("ns per call of each: %.1f\n", times[rounds / 2]);
	free(times);
	return 0;
}
