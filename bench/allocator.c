/*
 * Calls malloc() and free() from 4,096 call paths, 30 frames down with _start and libc's own, and prints the
 * nanoseconds that a pair takes in the median of its rounds. A round visits every path in a scattered order. Each block
 * lives for a while, and the last KEPT of them leak. Usage: allocator ROUNDS
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "paths.h"

enum { KEPT = 1000, MOST_ROUNDS = 1000 };

static struct block {
	void *address;
	size_t size;
} blocks[KEPT];
static size_t allocated, calls;
static unsigned path;
static unsigned long long random_state = 1;

static unsigned next_random(void)
{
	random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
	return random_state >> 33;
}

static double now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

/* Each path has one size. With many sizes for each, a hash table in heaptrack 1.4 takes all the memory there is. */
static long replace_block(void)
{
	struct block *block = &blocks[calls++ % KEPT];
	free(block->address);
	block->size = 16 + path * 37 % 240;
	block->address = malloc(block->size);
	allocated += block->size;
	return !block->address;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
	static double times[MOST_ROUNDS];
	size_t rounds = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
	if (!rounds || rounds > MOST_ROUNDS)
		return 2;
	for (size_t round = 0; round < rounds; round++) {
		/* Any odd step reaches every path. */
		const unsigned step = next_random() | 1;
		const double start = now_ns();
		for (unsigned i = 0; i < PATH_COUNT; i++) {
			path = i * step % PATH_COUNT;
			call_down_path(path, replace_block);
		}
		times[round] = (now_ns() - start) / PATH_COUNT;
	}
	qsort(times, rounds, sizeof(*times), compare);

	size_t leaked = 0;
	for (size_t i = 0; i < KEPT; i++)
		leaked += blocks[i].size;
	/* A buffer of stdio's would be one more block. */
	char line[200];
	int length = snprintf(line, sizeof(line),
			      "ns per pair: %.1f\nmade: %zu bytes, %zu calls\nkept: %zu bytes, %d blocks\n",
			      times[rounds / 2], allocated, calls, leaked, KEPT);
	return write(STDOUT_FILENO, line, length) != length;
}
