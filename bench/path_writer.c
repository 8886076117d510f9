/*
 * Calls write(2) 4,096 times in each round, equally often from each of the first PATHS call paths, in a new random
 * order. Prints the nanoseconds that a call takes in the median round. Usage: path-writer ROUNDS PATHS
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "paths.h"

static int sink;

static double now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static long write_byte(void)
{
	return write(sink, "x", 1) == 1;
}

__attribute__((noinline)) static double write_round(unsigned paths)
{
	static unsigned short order[PATH_COUNT];
	for (unsigned i = 0; i < PATH_COUNT; i++) {
		unsigned other = random() % (i + 1);
		order[i] = order[other];
		order[other] = i % paths;
	}
	double start = now_ns();
	for (unsigned i = 0; i < PATH_COUNT; i++)
		call_down_path(order[i], write_byte);
	return (now_ns() - start) / PATH_COUNT;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
	size_t rounds = argc == 3 ? strtoul(argv[1], NULL, 10) : 0, paths = rounds ? strtoul(argv[2], NULL, 10) : 0;
	sink = open("/dev/null", O_WRONLY);
	double *times = paths && sink >= 0 ? calloc(rounds, sizeof(*times)) : NULL;
	if (!times)
		return 2;
	for (size_t i = 0; i < rounds; i++)
		times[i] = write_round(paths);
	qsort(times, rounds, sizeof(*times), compare);

	/* Not through write(2), where it would be counted. */
	char line[64];
	struct iovec text = { line, snprintf(line, sizeof(line), "ns per call: %.1f\n", times[rounds / 2]) };
	free(times);
	return writev(STDOUT_FILENO, &text, 1) < 0;
}
