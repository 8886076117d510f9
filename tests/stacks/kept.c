/*
 * kept CALLS [late]: makes system calls below frames that have their CFA in each register that a callee must keep, and
 * below callees that reuse those registers. With `late`, also below one that only user space can unwind,
 * and with pauses in which it can.
 */
#include <alloca.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fixture.h"

#define FUNCTION(name, body)                                                                                           \
	__asm__(".text\n.globl " name "\n.type " name ", %function\n" name ":\n.cfi_startproc\n" body                  \
		".cfi_endproc\n.size " name ", . - " name "\n")

#ifdef __x86_64__

#define LINK(name, kept, callee)                                                                                       \
	FUNCTION(name, "push %" kept "\n.cfi_def_cfa_offset 16\n.cfi_offset %" kept ", -16\n"                          \
		       "mov %rsp, %" kept "\n.cfi_def_cfa_register %" kept "\n"                                        \
		       "sub $72, %rsp\nand $-64, %rsp\ncall " callee "\n"                                              \
		       "mov %" kept ", %rsp\n.cfi_def_cfa_register %rsp\n"                                             \
		       "pop %" kept "\n.cfi_def_cfa_offset 8\nret\n")
#define KEPT "rbx", "r12", "r13", "r14", "r15"

LINK("link_first", "rbx", "link_r12");
LINK("link_r12", "r12", "link_r13");
LINK("link_r13", "r13", "link_r14");
LINK("link_r14", "r14", "link_r15");
LINK("link_r15", "r15", "link_last");
LINK("link_last", "rbx", "realigned");
#define SPOIL() __asm__ volatile("mov $1, %%ebx\nmov $1, %%r12\nmov $1, %%r13\nmov $1, %%r14\nmov $1, %%r15" ::: KEPT)

#else

#define LINK(name, kept, callee)                                                                                       \
	FUNCTION(name, "stp " kept ", x30, [sp, #-16]!\n.cfi_def_cfa_offset 16\n"                                      \
		       ".cfi_offset " kept ", -16\n.cfi_offset x30, -8\n"                                              \
		       "mov " kept ", sp\n.cfi_def_cfa_register " kept "\n"                                            \
		       "sub x9, sp, #80\nand sp, x9, #-64\nbl " callee "\n"                                            \
		       "mov sp, " kept "\n.cfi_def_cfa_register sp\n"                                                  \
		       "ldp " kept ", x30, [sp], #16\n.cfi_def_cfa_offset 0\n"                                         \
		       ".cfi_restore " kept "\n.cfi_restore x30\nret\n")
#define KEPT "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28"

LINK("link_first", "x19", "link_x20");
LINK("link_x20", "x20", "link_x21");
LINK("link_x21", "x21", "link_x22");
LINK("link_x22", "x22", "link_x23");
LINK("link_x23", "x23", "link_x24");
LINK("link_x24", "x24", "link_x25");
LINK("link_x25", "x25", "link_x26");
LINK("link_x26", "x26", "link_x27");
LINK("link_x27", "x27", "link_x28");
LINK("link_x28", "x28", "link_last");
LINK("link_last", "x19", "realigned");
#define SPOIL() __asm__ volatile(".irp n, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28\nmov x\\n, #1\n.endr" ::: KEPT)

#endif

void link_first(void);
void realigned(void);
void register_cfa(void (*callee)(void));

static volatile long calls, extra = 8, is_late;

FRAME static void caller(void)
{
	while (calls-- > 0) {
		SPOIL();
		syscall(SYS_getppid);
		if (is_late)
			usleep(1);
	}
}

/* gcc saves this one's registers at a distance from the frame pointer, and not from the CFA. */
FRAME void realigned(void)
{
	_Alignas(64) char line[64];
	__asm__ volatile("" : : "r"(line), "r"(alloca(extra)) : "memory");
#ifndef __clang__ /* It needs one of them for such a frame. */
	SPOIL();
#endif
	caller();
	STAY();
}

int main(int argc, char **argv)
{
	require(argc > 1);
	calls = atol(argv[1]);
	is_late = argc > 2;
	if (is_late)
		register_cfa(link_first);
	else
		link_first();
	STAY();
	return 0;
}
