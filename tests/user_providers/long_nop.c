/*
 * Probes with the long nop of x86-64. It takes orders as arguments, or else as lines, and answers each with the count
 * of tracers of nops:::state and what the kernel has made of its long nop: "1 call".
 *
 *	fire	Each probe fires ROUNDS times: the first by a trap, even where the rest are calls.
 *	fork	A child does that.
 *	exec	The same after an exec.
 *	threads	Two threads fire nops:::state from now on.
 *	filter	From now on, seccomp kills for the system call that an optimised probe makes.
 *	strict	From now on, seccomp allows little but read() and write().
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <dowse/probe.h>

#include "fixture.h"

enum { ROUNDS = 3, RED_ZONE_WORDS = 16, PAGE = 4096, UPROBE_SYSTEM_CALL = 336 };

#define SITE(nops, name, arguments)                                                                                    \
	"990: " nops "\n" DOWSE_SDT_SEMAPHORE("nops_" name "_semaphore") DOWSE_SDT_NOTE("nops", name, arguments)

extern const volatile unsigned char state_site[];
extern const volatile unsigned short nops_state_semaphore;
const long table[] = { 10, 20 };

static void require(bool holds)
{
	if (!holds)
		abort();
}

/* clang-format off */
/* A leaf that has values in all of its red zone, in the flags, and in the registers that a system call changes. */
OPAQUE void keep_state(long round)
{
	long a, c, sum = 0;
	register long r11 __asm__("r11");
	bool carry;
	__asm__ volatile("mov $16, %%ecx\n"
			 "1: mov %[round], -136(%%rsp,%%rcx,8)\n"
			 "loop 1b\n"
			 "lea 100(%[round]), %%rax; lea 200(%[round]), %%rcx; lea 300(%[round]), %%r11; stc\n"
			 "state_site:\n" SITE(DOWSE_SDT_NOPS, "state",
					      "8@%%rax 8@%%rcx 8@%%r11 8@-8(%%rsp) 8@-128(%%rsp) 8@table+8(%%rip)")
			 "setc %[carry]\n"
			 ".irp word, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16\n"
			 "add -8 * \\word(%%rsp), %[sum]\n"
			 ".endr"
			 : "=&a"(a), "=&c"(c), "=&r"(r11), [carry] "=&r"(carry), [sum] "+&r"(sum)
			 : [round] "r"(round)
			 : "memory");
	require(a == round + 100 && c == round + 200 && r11 == round + 300 && carry && sum == RED_ZONE_WORDS * round);
}

OPAQUE void across_pages(void)
{
	__asm__ volatile("jmp 1f\n.balign 4096\n.fill 4096 - 10, 1, 0x90\n1:" SITE(DOWSE_SDT_NOPS, "across", "") : :);
}

/* One nop that only odd rounds reach, and the padding that an assembler puts before a loop. */
OPAQUE void before_padding(long round)
{
	__asm__ volatile("test $1, %0\njz 2f\n.balign 16\n.fill 5, 1, 0x90\n" SITE("nop", "odd", "")
			 "2: .byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0"
			 :
			 : "r"(round));
}

/* The same place, where nothing jumps to the long nop. */
OPAQUE void like_padding(void)
{
	__asm__ volatile(".balign 16\n.fill 5, 1, 0x90\n" SITE(DOWSE_SDT_NOPS, "aligned", "") : :);
}
/* clang-format on */

/* The string is in a page that is not mapped in yet. */
OPAQUE void pass_untouched(void)
{
	static const char text[PAGE] __attribute__((aligned(PAGE))) = "untouched";
	require(madvise((void *)text, PAGE, MADV_DONTNEED) == 0);
	DOWSE_PROBE(nops, text, text);
}

OPAQUE void fire(bool may_call_kernel)
{
	for (long round = 1; round <= ROUNDS; round++) {
		keep_state(round);
		across_pages();
		before_padding(round);
		like_padding();
		if (may_call_kernel)
			pass_untouched();
	}
}

static void *fire_for_ever(void *unused)
{
	for (long round = 0;; round++)
		keep_state(round);
	return unused;
}

static void fire_in_child(bool execs)
{
	int status;
	if (fork() == 0) {
		close(STDOUT_FILENO);
		require(!execs || execl("/proc/self/exe", "long-nop", "fire", NULL) == 0);
		fire(true);
		_exit(0);
	}
	require(wait(&status) > 0 && status == 0);
}

static void install_filter(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, UPROBE_SYSTEM_CALL, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { .len = sizeof(code) / sizeof(code[0]), .filter = code };
	require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
		prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static void obey(const char *order)
{
	static bool is_strict;
	pthread_t thread;
	if (strstr(order, "fire"))
		fire(!is_strict);
	if (strstr(order, "fork") || strstr(order, "exec"))
		fire_in_child(strstr(order, "exec"));
	for (int i = 0; strstr(order, "threads") && i < 2; i++)
		require(pthread_create(&thread, NULL, fire_for_ever, NULL) == 0);
	if (strstr(order, "filter"))
		install_filter();
	if (strstr(order, "strict"))
		require((is_strict = prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0));
	const unsigned char first = state_site[1];
	printf("%d %s\n", nops_state_semaphore, first == 0x66 ? "nop" : first == 0xcc ? "trap" : "call");
	fflush(stdout);
}

/* `long-nop under COMMAND...` runs that under the filter. */
int main(int argc, char **argv)
{
	if (argc > 2 && strcmp(argv[1], "under") == 0) {
		install_filter();
		return execv(argv[2], argv + 2);
	}
	for (int i = 1; i < argc; i++)
		obey(argv[i]);
	for (char line[32]; argc == 1 && fgets(line, sizeof(line), stdin);)
		obey(line);
	return 0;
}
