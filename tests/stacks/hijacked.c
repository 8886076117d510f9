/*
 * hijacked MS [late]: is its own other tracer. It puts uretprobes on three of its functions, and works below them. With
 * `late`, they are below a frame that only user space can unwind. With a negative MS it waits there for ever.
 */
#include <link.h>
#include <linux/perf_event.h>
#include <setjmp.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fixture.h"

enum { DEPTH = 3, BRIEF_CALLS = 100 };

void register_cfa(void (*callee)(void));

static long duration, waits;
static jmp_buf escape;

FRAME static void hot(void)
{
	syscall(SYS_getppid);
	SPIN(ROUND);
	if (waits)
		pause();
	STAY();
}

/* Its time goes on the probes themselves. */
FRAME static void brief(void)
{
	STAY();
}

/* The kernel still lists its return afterwards. */
FRAME static void abandoned(void)
{
	longjmp(escape, 1);
}

FRAME static void nested(int depth)
{
	if (depth > 1) {
		nested(depth - 1);
	} else {
		for (int i = 0; i < BRIEF_CALLS; i++)
			brief();
		if (!setjmp(escape))
			abandoned();
		hot();
	}
	STAY();
}

FRAME static void work(void)
{
	while (cpu_ms() < duration)
		nested(DEPTH);
}

static int to_file_offset(struct dl_phdr_info *program, UNUSED size_t size, void *place)
{
	__u64 *address = place, own = *address - program->dlpi_addr;
	for (const ElfW(Phdr) *segment = program->dlpi_phdr; segment < program->dlpi_phdr + program->dlpi_phnum;
	     segment++)
		if (segment->p_type == PT_LOAD && own - segment->p_vaddr < segment->p_filesz)
			*address = own - segment->p_vaddr + segment->p_offset;
	return 1;
}

static void probe_return(const void *function)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.config = 1,
		.uprobe_path = (size_t) "/proc/self/exe",
		.probe_offset = (size_t)function,
	};
	char type[16];
	FILE *file = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
	require(file && fgets(type, sizeof(type), file) && fclose(file) == 0);
	attr.type = atoi(type);
	dl_iterate_phdr(to_file_offset, &attr.probe_offset);
	require(syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) >= 0);
}

int main(int argc, char **argv)
{
	require(argc > 1);
	probe_return(nested);
	probe_return(brief);
	probe_return(abandoned);
	waits = atol(argv[1]) < 0;
	duration = cpu_ms() + labs(atol(argv[1]));
	if (argc > 2)
		register_cfa(work);
	else
		work();
	STAY();
	return 0;
}
