/* scenes [NAME [IGNORED...]] plays one scene. With no name, it plays each that needs no disk of its own. */
#include "scenes.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { WRITES = 1000, PAGES = 64 };
enum { CACHESTAT = 451, UNUSED_NUMBER = 400, HUGE_NUMBER = 9999 };

FRAME static void write_many(int fd)
{
	static const char bytes[WRITES] = "first bytes";
	for (int size = 1; size <= WRITES; size++)
		CHECK(write(fd, bytes, size) == size);
}

FRAME void scene_calls(void)
{
	struct stat status;

	CHECK(dup2(open("/dev/null", O_WRONLY), 40) == 40);
	write_many(40);
	CHECK(syscall(SYS_fstat, 40, &status) == 0);
	CHECK(syscall(SYS_getppid, 11L, 22L, 33L, 44L, 1L << 40, -66L) > 0);
	CHECK(openat(AT_FDCWD, "/no/such/file", O_RDONLY) < 0);
	CHECK(syscall(CACHESTAT, -1, NULL, NULL, 0) < 0);
	CHECK(syscall(UNUSED_NUMBER, 1L) < 0);
	CHECK(syscall(HUGE_NUMBER, 2L) < 0);
}

static void scene_int80(void)
{
#ifdef __x86_64__
	/* This is getpid, and has the number of the 64-bit writev. */
	long result = 20;
	__asm__ volatile("int $0x80" : "+a"(result) : "b"(5), "c"(6) : "r8", "r9", "r10", "r11", "memory");
	CHECK(result == getpid());
#endif
}

/* Aligned so that its code lies in one page, or the next could take a fault of its own. */
FRAME __attribute__((aligned(512))) void scene_faults(void)
{
	size_t page = sysconf(_SC_PAGESIZE);
	volatile char *memory = mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	/* Tells the script where the pages are. */
	madvise((void *)memory, PAGES * page, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < PAGES; i++)
		memory[i * page + 8] = 1;
}

FRAME static void scene_spin(void)
{
	for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 20;)
		continue;
}

static void scene_nothing(void)
{
}

static const struct {
	const char *name;
	void (*play)(void);
	bool by_default;
} scenes[] = {
	{ "calls", scene_calls, true },	  { "faults", scene_faults, true },    { "files", scene_files, true },
	{ "family", scene_family, true }, { "signals", scene_signals, true },  { "naps", scene_naps, true },
	{ "rivals", scene_rivals, true }, { "tcp4", scene_tcp4, true },	       { "tcp6", scene_tcp6, false },
	{ "disk", scene_disk, false },	  { "dirty", scene_dirty, false },     { "int80", scene_int80, false },
	{ "spin", scene_spin, true },	  { "nothing", scene_nothing, false },
};

int main(int argc, char **argv)
{
	int played = 0;

	for (size_t i = 0; i < sizeof(scenes) / sizeof(scenes[0]); i++) {
		if (argc > 1 ? strcmp(argv[1], scenes[i].name) == 0 : scenes[i].by_default) {
			scenes[i].play();
			played++;
		}
	}
	return !played;
}
