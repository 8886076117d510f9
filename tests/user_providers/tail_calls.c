/*
 * Functions that end in each kind of jump. Each call that returns is printed with its result, and the nanoseconds that
 * it took by the caller's clock. The argument chooses the scene; with none, each line of the input runs "shapes".
 */
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "fixture.h"

static long now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

#define SHOW(name, call)                                                                                               \
	do {                                                                                                           \
		const long start = now(), result = call, end = now();                                                  \
		printf("called %s %ld %ld\n", name, result, end - start);                                              \
	} while (0)

typedef long step(long);

struct methods {
	step *first, *area;
};

static jmp_buf handler;

long atol_by_got(const char *) __asm__("atol") __attribute__((noplt));

OPAQUE long nap(long n)
{
	usleep(1000);
	return n + 100;
}

OPAQUE long risk(long n)
{
	if (n < 0)
		longjmp(handler, 1);
	return n;
}

step *volatile chosen = nap, *volatile risky = risk;

OPAQUE int tail_plt(void)
{
	return usleep(1000);
}

OPAQUE long tail_got(const char *text)
{
	return atol_by_got(text);
}

OPAQUE long tail_direct(long n)
{
	return nap(n + 1);
}

OPAQUE long shared(long n)
{
	return n + 1;
}

OPAQUE long tail_shared(long n)
{
	return shared(n);
}

OPAQUE long tail_pointer(long n)
{
	return chosen(n + 2);
}

OPAQUE long tail_virtual(const struct methods *shape)
{
	return shape->area(3);
}

OPAQUE long tail_chain(long n)
{
	return tail_pointer(n + 10);
}

OPAQUE long tail_sometimes(long n)
{
	return n % 2 ? chosen(n) : -n;
}

OPAQUE long tail_odd(long n);

OPAQUE long tail_even(long n)
{
	return n ? tail_odd(n - 1) : 1;
}

OPAQUE long tail_odd(long n)
{
	return n ? tail_even(n - 1) : 0;
}

OPAQUE long tail_again(long n);
step *volatile again = tail_again;

OPAQUE long tail_again(long n)
{
	return n ? again(n - 1) : 7;
}

OPAQUE long tail_throws_direct(long n)
{
	return risk(n);
}

OPAQUE long tail_throws_pointer(long n)
{
	return risky(n);
}

OPAQUE void tail_handler(int number)
{
	chosen(number);
}

static void shapes(void)
{
	SHOW("tail_plt", tail_plt());
	SHOW("tail_got", tail_got("42"));
	SHOW("tail_direct", tail_direct(1));
	chosen(0);
	SHOW("tail_shared", tail_shared(shared(0)));
	SHOW("tail_pointer", tail_pointer(2));
	SHOW("tail_virtual", tail_virtual(&(struct methods){ .area = nap }));
	SHOW("tail_chain", tail_chain(4));
	for (long n = 0; n < 4; n++)
		SHOW("tail_sometimes", tail_sometimes(n));
	fflush(stdout);
}

/* One instruction makes all the calls, so each has the return address and the stack pointer of the one that threw. */
OPAQUE void attempt(step *function, long n)
{
	if (!setjmp(handler))
		function(n);
	else
		getpid();
	__asm__ volatile("");
}

static void throws(void)
{
	for (int i = 0; i < 2; i++) {
		step *function = i ? tail_throws_pointer : tail_throws_direct;
		attempt(function, -1);
		attempt(risk, 1);
		attempt(function, -1);
		attempt(function, 2);
	}
}

long counter;

/* The first call comes back to the second. On x86-64 that comes back to an instruction that cannot be probed. */
OPAQUE void crowded(void)
{
	step *function = again;
#ifdef __x86_64__
	__asm__ volatile("mov %%rsp, %%rbx; sub $128, %%rsp; and $-16, %%rsp; mov $1, %%edi; call *%0; call *%0;"
			 "lock incq counter(%%rip); mov %%rbx, %%rsp"
			 :
			 : "r"(function)
			 : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory", "cc");
#else
	counter = function(function(1));
#endif
}

static void call_until_told(void)
{
	while (!poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 0))
		counter += tail_chain(1) + tail_sometimes(1);
	getchar();
}

/* Its calls never pause, and nor do those of the child that comes after the first empty line. */
static void stay_busy(void)
{
	chosen = risk;
	call_until_told();
	if (!fork()) {
		call_until_told();
		puts("done");
	}
}

int main(int argc, char **argv)
{
	const char *scene = argc > 1 ? argv[1] : "";
	for (char line[16]; !*scene && fgets(line, sizeof(line), stdin);) {
		shapes();
		puts("done");
		fflush(stdout);
	}
	if (!strcmp(scene, "shapes") || !strcmp(scene, "fork"))
		shapes();
	if (!strcmp(scene, "fork") && !fork())
		shapes();
	if (!strcmp(scene, "cycles"))
		return tail_even(9) + tail_again(5) != 7;
	if (!strcmp(scene, "busy"))
		stay_busy();
	if (!strcmp(scene, "throws"))
		throws();
	if (!strcmp(scene, "crowded")) {
		again = tail_pointer;
		crowded();
		crowded();
	}
	if (!strcmp(scene, "signal")) {
		signal(SIGUSR1, tail_handler);
		raise(SIGUSR1);
	}
	for (int i = 0; i < 3 && !strcmp(scene, "calloc"); i++)
		SHOW("calloc", (long)calloc(1, 4321));
	wait(NULL);
	return 0;
}
