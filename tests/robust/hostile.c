/*
 * Has the word HOSTILE__ in every name that it controls. The tests overwrite that word in a copy of the executable.
 *
 * It does what each argument says, in turn:
 *	spin	work for 30 ms of CPU time, under a function that allocates, sleeps, writes and fires a probe
 *	jit	the same, under generated code that has a name in a perf map
 *	abort	end so
 */
#include <dowse/probe.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#line 20 "HOSTILE__source.c"

/* Each keeps a frame pointer, and calls its first argument. */
#ifdef __x86_64__
static const unsigned char trampoline[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
#else
static const unsigned trampoline[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 };
#endif

static const char *volatile thread_name = "HOSTILE__thread";
static void *volatile block;

static inline __attribute__((always_inline)) void HOSTILE__inlined(void)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC * 3 / 100; clock() < end;) {
		for (int i = 0; i < 100000; i++)
			block = NULL;
	}
}

__attribute__((noinline)) void HOSTILE__function(void)
{
	DOWSE_PROBE(HOSTILE__provider, HOSTILE__probe, thread_name);
	HOSTILE__inlined();
	block = malloc(100);
	usleep(1000);
	int file = memfd_create("HOSTILE__file", 0);
	if (write(file, "x", 1) != 1)
		err(1, "write");
	if (close(file) != 0)
		err(1, "close");
}

static void jit(void)
{
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (code == MAP_FAILED)
		err(1, "mmap");
	memcpy(code, trampoline, sizeof(trampoline));
	__builtin___clear_cache(code, code + sizeof(trampoline));

	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	unlink(path);
	dprintf(open(path, O_WRONLY | O_CREAT | O_EXCL, 0644), "%lx 100 HOSTILE__generated\n", (unsigned long)code);
	/* The map must outlast this process, so the test removes it. */
	if (symlink(path, "perf-map") != 0)
		err(1, "symlink");
	((void (*)(void (*)(void)))code)(HOSTILE__function);
}

int main(int argc, char **argv)
{
	prctl(PR_SET_NAME, thread_name);
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "spin") == 0)
			HOSTILE__function();
		else if (strcmp(argv[i], "jit") == 0)
			jit();
		else if (strcmp(argv[i], "abort") == 0)
			abort();
	}
	return 0;
}
