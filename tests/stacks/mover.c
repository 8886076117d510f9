/*
 * mover HOW MS [THEN]: replaces the pages of outer(), inner() and hot() by a copy, and works there. HOW is one of:
 *
 *	mremap		The copy is moved into place.
 *	memfd		The same with a file, as huge pages are.
 *	syscall		The same without the C library's function.
 *	file		A file that has the copy is mapped in place.
 *	mmap		New memory is mapped in place, and filled.
 *	munmap		The same after the code has been unmapped.
 *	writable	The same, and the copy runs before any further system call.
 *	altered		The same with one byte changed.
 *	refused		The call fails, and nothing is moved.
 *
 * With `tell`, it prints a line after the move. With `count`, it calls outer() a few times before and after, and prints
 * how often. `wait` is `count` after a line of input.
 */
#include <dowse/probe.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fixture.h"

#define MOVED __attribute__((section("moved"))) FRAME

extern char moved_start[] __asm__("__start_moved"), moved_end[] __asm__("__stop_moved");

/* The section has whole pages to itself, of any size. */
#ifdef HUGE_PAGES
#define ALIGN ".balign 0x200000\n"
enum { MAP_PAGES = MAP_HUGETLB, MEMFD_PAGES = MFD_HUGETLB };
#else
#define ALIGN ".balign 65536\n"
enum { MAP_PAGES, MEMFD_PAGES = 0 };
#endif
__asm__(".pushsection moved, \"ax\", %progbits\n" ALIGN ".subsection 1\n.skip 1\n" ALIGN ".popsection");

enum { CALLS_BEFORE = 3, CALLS_AFTER = 4 };

static long calls;

MOVED static void hot(void)
{
	SPIN(ROUND);
}

MOVED static void inner(void)
{
	hot();
	STAY();
}

MOVED static void outer(void)
{
	calls++;
	DOWSE_PROBE(mover, call);
	inner();
	STAY();
}

static bool is(const char *how, const char *way)
{
	return strcmp(how, way) == 0;
}

static void refill(const char *how, const char *copy, size_t size)
{
	if (is(how, "munmap"))
		require(munmap(moved_start, size) == 0);
	require(mmap(moved_start, size, PROT_READ | PROT_WRITE | PROT_EXEC,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_PAGES, -1, 0) == moved_start);
	memcpy(moved_start, copy, size);
	if (!is(how, "writable"))
		require(mprotect(moved_start, size, PROT_READ | PROT_EXEC) == 0);
}

static void move(const char *how)
{
	const int runnable = PROT_READ | PROT_EXEC, there = MREMAP_MAYMOVE | MREMAP_FIXED;
	size_t size = moved_end - moved_start;
	int file = is(how, "memfd") || is(how, "file") ? memfd_create("text", MEMFD_PAGES) : -1;
	require(file < 0 || ftruncate(file, size) == 0);
	int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_PAGES : MAP_SHARED;
	char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0);
	require(copy != MAP_FAILED);
	memcpy(copy, moved_start, size);
	if (is(how, "altered"))
		copy[size - 1]++;
	require(mprotect(copy, size, runnable) == 0);
	if (is(how, "mremap") || is(how, "memfd"))
		require(mremap(copy, size, size, there, moved_start) == moved_start);
	else if (is(how, "syscall"))
		require(syscall(SYS_mremap, copy, size, size, there, moved_start) == (long)moved_start);
	else if (is(how, "file"))
		require(mmap(moved_start, size, runnable, MAP_SHARED | MAP_FIXED, file, 0) == moved_start);
	else if (is(how, "refused"))
		require(mmap(moved_start, size, runnable, MAP_SHARED | MAP_FIXED, -1, 0) == MAP_FAILED);
	else
		refill(how, copy, size);
	__builtin___clear_cache(moved_start, moved_end);
}

int main(int argc, char **argv)
{
	require(argc > 2);
	const char *then = argc > 3 ? argv[3] : "";
	if (is(then, "wait"))
		require(puts("ready") >= 0 && fflush(stdout) == 0 && getchar() != EOF);
	bool counts = is(then, "count") || is(then, "wait");
	for (int i = 0; counts && i < CALLS_BEFORE; i++)
		outer();
	move(argv[1]);
	if (is(then, "tell"))
		require(puts("moved") >= 0 && fflush(stdout) == 0);
	for (int i = 0; counts && i < CALLS_AFTER; i++)
		outer();
	if (counts)
		printf("made %ld calls\n", calls);
	while (cpu_ms() < atol(argv[2]))
		outer();
	return 0;
}
