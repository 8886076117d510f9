/* Calls that end in every way, for `dowse calls`. It prints the microseconds of the outermost one by its own clock. */
#include <alloca.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "../user_providers/fixture.h"

/* Keeps the call before it from being a tail call. */
#define STAY() __asm__ volatile("")

enum { NAP_US = 2000 };

static long now_us(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

OPAQUE int f_nap(void)
{
	return usleep(NAP_US);
}

int (*volatile next)(void) = f_nap;

OPAQUE int f_by_pointer(void)
{
	return next();
}

OPAQUE int f_chain(void)
{
	return f_by_pointer();
}

OPAQUE void f_tails(void)
{
	f_chain();
	f_nap();
	f_by_pointer();
	STAY();
}

OPAQUE void f_down(long depth)
{
	if (depth)
		f_down(depth - 1);
	else
		f_nap();
	STAY();
}

static jmp_buf handler;

OPAQUE void f_jump(long depth)
{
	if (depth == 0)
		longjmp(handler, 1);
	if (depth > 0)
		f_jump(depth - 1);
	STAY();
}

/* Each call is lower on the stack than the last, and so looks as if it were inside it. */
OPAQUE void jump_from(long place)
{
	*(volatile char *)alloca(16 * place + 16) = 0;
	if (!setjmp(handler))
		f_jump(2);
}

static sem_t is_waiting;

OPAQUE void f_stuck(long depth)
{
	if (depth) {
		f_stuck(0);
		f_stuck(depth - 1);
		sem_post(&is_waiting);
		pause();
	}
	f_nap();
	STAY();
}

OPAQUE void *get_stuck(void *unused)
{
	f_stuck(2);
	return unused;
}

static ucontext_t scheduler, coroutine;

OPAQUE void f_yield(void)
{
	swapcontext(&coroutine, &scheduler);
	STAY();
}

static void switch_stacks(void)
{
	static char stack[1 << 16];
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	coroutine.uc_link = &scheduler;
	makecontext(&coroutine, f_yield, 0);
	swapcontext(&scheduler, &coroutine);
	f_nap();
	swapcontext(&scheduler, &coroutine);
}

static void *run_again(void *program)
{
	execl(program, program, "tails", NULL);
	abort();
}

static inline __attribute__((always_inline)) void only_inlined(void)
{
	next();
}

static inline __attribute__((always_inline)) void also_inlined(void)
{
	next();
}

OPAQUE void host(void)
{
	void (*volatile whole)(void) = also_inlined;
	only_inlined();
	also_inlined();
	whole();
}

int main(int argc, char **argv)
{
	const char *scene = argv[1];
	const long count = argc > 2 ? atol(argv[2]) : 0, start = now_us();
	pthread_t thread;
	if (!strcmp(scene, "tails")) {
		f_tails();
	} else if (!strcmp(scene, "recursion")) {
		f_down(count);
	} else if (!strcmp(scene, "jumps")) {
		f_nap();
		for (long i = 0; i < count; i++)
			jump_from(i);
	} else if (!strcmp(scene, "stuck")) {
		sem_init(&is_waiting, 0, 0);
		pthread_create(&thread, NULL, get_stuck, NULL);
		sem_wait(&is_waiting);
		const long stuck_at = now_us();
		usleep(5 * NAP_US);
		fprintf(stderr, "waited %ld\n", now_us() - stuck_at);
	} else if (!strcmp(scene, "coroutine")) {
		switch_stacks();
	} else if (!strcmp(scene, "exec")) {
		f_tails();
		pthread_create(&thread, NULL, run_again, argv[0]);
		pthread_join(thread, NULL);
	} else {
		host();
	}
	fprintf(stderr, "took %ld\n", now_us() - start);
	return 0;
}
