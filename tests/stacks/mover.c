/*
 * mover HOW MS [tell]: replaces the pages of outer(), inner() and hot() by a copy, and works there. HOW is `mremap`,
 * `mmap`, `memfd` (a file, as huge pages are), or `altered`, for a copy with one byte changed. With `tell`, it prints a
 * line after the move.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture.h"

#define MOVED __attribute__((section("moved"))) FRAME

extern char moved_start[] __asm__("__start_moved"), moved_end[] __asm__("__stop_moved");

/* The section has whole pages to itself, of any size. */
__asm__(".pushsection moved, \"ax\", %progbits\n.balign 65536\n.subsection 1\n.skip 1\n.balign 65536\n.popsection");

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
	inner();
	STAY();
}

static void move(const char *how)
{
	size_t size = moved_end - moved_start;
	int file = strcmp(how, "memfd") == 0 ? memfd_create("text", 0) : -1;
	require(file < 0 || ftruncate(file, size) == 0);
	int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
	char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0);
	require(copy != MAP_FAILED);
	memcpy(copy, moved_start, size);
	if (strcmp(how, "altered") == 0)
		copy[size - 1]++;
	if (strcmp(how, "mremap") == 0 || file >= 0) {
		require(mprotect(copy, size, PROT_READ | PROT_EXEC) == 0);
		require(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, moved_start) == moved_start);
	} else {
		require(mmap(moved_start, size, PROT_READ | PROT_WRITE | PROT_EXEC, flags | MAP_FIXED, -1, 0) ==
			moved_start);
		memcpy(moved_start, copy, size);
		require(mprotect(moved_start, size, PROT_READ | PROT_EXEC) == 0);
	}
	__builtin___clear_cache(moved_start, moved_end);
}

int main(int argc, char **argv)
{
	require(argc > 2);
	move(argv[1]);
	if (argc > 3)
		require(puts("moved") >= 0 && fflush(stdout) == 0);
	while (cpu_ms() < atol(argv[2]))
		outer();
	return 0;
}
