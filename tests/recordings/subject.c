/*
 * Does what its argument says:
 *	NUMBER		spends so many milliseconds of CPU time in an inlined function
 *	forever		the same, without end
 *	paths NUMBER	the same, at the ends of 65,536 call paths
 *	nap		sleeps for half a second
 */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../stacks/fixture.h"

static volatile unsigned long sum;

static inline __attribute__((always_inline)) void inlined(unsigned long count)
{
	for (unsigned long i = 0; i < count; i++)
		sum += i;
}

static __attribute__((noinline)) void outer(long ms)
{
	for (long start = cpu_ms(); cpu_ms() - start < ms;)
		inlined(500000);
}

static void right(unsigned path);

static __attribute__((noinline)) void left(unsigned path)
{
	if (path == 1)
		inlined(20000);
	else
		(path & 1 ? right : left)(path / 2);
	sum += 1;
}

static __attribute__((noinline)) void right(unsigned path)
{
	if (path == 1)
		inlined(20001);
	else
		(path & 1 ? right : left)(path / 2);
	sum += 2;
}

static __attribute__((noinline)) void paths(long ms)
{
	unsigned seed = 1;
	for (long start = cpu_ms(); cpu_ms() - start < ms;)
		for (int i = 0; i < 20; i++)
			left(1 << 16 | rand_r(&seed) % (1 << 16));
}

static __attribute__((noinline)) void nap(void)
{
	nanosleep(&(struct timespec){ .tv_nsec = 500000000 }, NULL);
	sum++;
}

int main(int argc, char **argv)
{
	if (argc == 3)
		paths(strtol(argv[2], NULL, 10));
	else if (argc == 2 && strcmp(argv[1], "nap") == 0)
		nap();
	else if (argc == 2)
		outer(strcmp(argv[1], "forever") == 0 ? 1000000000 : strtol(argv[1], NULL, 10));
	return argc < 2;
}
