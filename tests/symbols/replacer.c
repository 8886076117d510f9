/*
 * replacer FIRST_MS LATER_MS: runs generated code at one address under two names, each for that much CPU time.
 * The function that the code calls tells which it really is. It prints the path of its map.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps a frame pointer, and calls its argument. */
#ifdef __x86_64__
static const unsigned char caller[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
#else
static const unsigned caller[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 };
#endif

static clock_t end;

static void spin(void)
{
	while (clock() < end) {
		for (volatile int i = 0; i < 100000; i++)
			continue;
	}
}

static void first_work(void)
{
	spin();
}

static void later_work(void)
{
	spin();
}

int main(int argc, char **argv)
{
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");
	if (code == MAP_FAILED || !map)
		err(1, "cannot start");
	puts(path);
	memcpy(code, caller, sizeof(caller));
	__builtin___clear_cache(code, code + sizeof(caller));
	for (int i = 1; i < argc; i++) {
		fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof(caller), i == 1 ? "first" : "later");
		fflush(map);
		end = clock() + atol(argv[i]) * CLOCKS_PER_SEC / 1000;
		((void (*)(void (*)(void)))code)(i == 1 ? first_work : later_work);
	}
}
