/* What the programs of these tests share. */
#pragma once

#include <stdlib.h>
#include <time.h>

/* Keeps a function a frame of its own, under its own name. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

#define UNUSED __attribute__((unused))

/* After a call, keeps it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

#define SPIN(count)                                                                                                    \
	for (long spin_ = (count); spin_; spin_--)                                                                     \
	STAY()

enum { ROUND = 1000000 };

static inline long clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

/*
 * The process's CPU time, for one thread to ask. A virtual CPU can stand still for longer than a program is meant to
 * work, and the clock goes on. So only so much counts between two calls.
 */
static inline long cpu_ms(void)
{
	enum { LONGEST_STEP_NS = 50000000 };
	static long last_ns, total_ns;
	long step_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - last_ns;
	last_ns += step_ns;
	/* The clock starts again after a fork. */
	if (step_ns > 0)
		total_ns += step_ns < LONGEST_STEP_NS ? step_ns : LONGEST_STEP_NS;
	return total_ns / 1000000;
}

static inline void require(int holds)
{
	if (!holds)
		abort();
}
