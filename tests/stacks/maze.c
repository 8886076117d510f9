/*
 * Calls write(2) down random paths through frames of many kinds and sizes, and prints each path, leaf first, as the
 * functions themselves have noted it. Every path is taken twice: once to fill the unwinder's caches, and once through
 * them. Usage: maze PATHS
 */
#include <alloca.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "fixture.h"

enum { KINDS = 10, DEEPEST = 70 };

static int sink;
static volatile long unknown = 24;
static const char *taken[DEEPEST];
static unsigned char path[DEEPEST];
static void (*const kinds[KINDS])(int left);

FRAME static void leaf(void)
{
	require(write(sink, "x", 1) == 1);
}

#define GO_ON()                                                                                                        \
	do {                                                                                                           \
		taken[left] = __func__;                                                                                \
		if (left)                                                                                              \
			kinds[path[left - 1]](left - 1);                                                               \
		else                                                                                                   \
			leaf();                                                                                        \
		STAY();                                                                                                \
	} while (0)

/* The two largest lie on either side of the limit of a plain rule. */
#define SIZED(size)                                                                                                    \
	FRAME static void sized_##size(int left)                                                                       \
	{                                                                                                              \
		char untouched[size];                                                                                  \
		__asm__ volatile("" : : "r"(untouched));                                                               \
		GO_ON();                                                                                               \
	}                                                                                                              \
	_Static_assert(size, "takes a semicolon")

SIZED(8);
SIZED(40);
SIZED(200);
SIZED(4070);
SIZED(9000);
SIZED(32740);
SIZED(32770);

FRAME static void bare(int left)
{
	GO_ON();
}

/* Its caller is found from the frame pointer. */
FRAME static void variable(int left)
{
	__asm__ volatile("" : : "r"(alloca(unknown + 16 * left)));
	GO_ON();
}

/* It saves the frame pointer among other registers, and keeps a number there. */
FRAME static void crowded(int left)
{
	long a = unknown, b = unknown, c = unknown, d = unknown, e = unknown, f = unknown;
	GO_ON();
	unknown = a, unknown = b, unknown = c, unknown = d, unknown = e, unknown = f;
}

static void (*const kinds[KINDS])(int left) = { bare,	   variable,   crowded,	   sized_8,	sized_40,
						sized_200, sized_4070, sized_9000, sized_32740, sized_32770 };

int main(int argc, char **argv)
{
	enum { SMALL_KINDS = 6 };
	sink = open("/dev/null", O_WRONLY);
	require(argc == 2 && sink >= 0);
	for (long paths = strtol(argv[1], NULL, 10); paths--;) {
		int depth = 1 + paths % DEEPEST;
		for (int i = 0; i < depth; i++)
			path[i] = random() % (random() % 4 ? SMALL_KINDS : KINDS);
		for (volatile int twice = 0; twice < 2; twice++)
			kinds[path[depth - 1]](depth - 1);
		printf("path");
		for (int i = 0; i < depth; i++)
			printf(" %s", taken[i]);
		printf("\n");
	}
	return 0;
}
