/* Calls of known length for `dowse latency`. Each job prints what its own clocks saw, as lines that start with "truth".
 */
#include <dowse/probe.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
#define CHECK(condition) ((condition) ? (void)0 : exit(__LINE__))
/* After a call, keeps it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

enum { MS = 1000000 };

static long size;
static char **arguments;

static long clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static long now(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* The kernel's count of the time for which this thread has waited for a CPU. */
static long run_delay(void)
{
	char text[100] = "";
	int fd = open("/proc/thread-self/schedstat", O_RDONLY);
	CHECK(fd >= 0 && read(fd, text, sizeof(text) - 1) > 0);
	close(fd);
	return strtol(strchr(text, ' '), NULL, 10);
}

static FRAME void nap(long ns)
{
	nanosleep(&(struct timespec){ .tv_sec = ns / (1000 * MS), .tv_nsec = ns % (1000 * MS) }, NULL);
	STAY();
}

static FRAME void spin(long ns)
{
	for (long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ns; clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;) {
		for (volatile int i = 0; i < 20000; i++)
			continue;
	}
}

static pthread_t start(void *(*function)(void *), void *argument)
{
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, function, argument) == 0);
	return thread;
}

struct times {
	long wall, cpu, delay;
};

static struct times inner;

static FRAME void serve(long id, long nap_ms, long spin_ms, const char *text)
{
	(void)id, (void)text;
	struct times first = { .delay = run_delay(), .cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID), .wall = now() };
	if (nap_ms)
		nap(nap_ms * MS);
	if (spin_ms)
		spin(spin_ms * MS);
	inner.wall = now() - first.wall;
	inner.cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID) - first.cpu;
	inner.delay = run_delay() - first.delay;
}

/* Prints the id, the date, and the wall time, CPU time and run delay from inside the call and from around it. */
static void request(long id, long nap_ms, long spin_ms, const char *text)
{
	long date = clock_ns(CLOCK_REALTIME);
	struct times first = { .delay = run_delay(), .cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID), .wall = now() };
	DOWSE_PROBE(subject, start, id, nap_ms, spin_ms, text);
	serve(id, nap_ms, spin_ms, text);
	DOWSE_PROBE(subject, done, id);
	long wall = now() - first.wall, cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID) - first.cpu;
	printf("truth %ld %ld %ld %ld %ld %ld %ld %ld\n", id, date, inner.wall, wall, inner.cpu, cpu, inner.delay,
	       run_delay() - first.delay);
}

static void *compete(void *unused)
{
	for (;;)
		STAY();
	return unused;
}

/*
 * Among fast calls, one sleeps, one computes, and one shares its CPU. Under emulation the probes and the reading of the
 * clocks get tens of milliseconds' worth of a call's samples, so it computes for far longer than that.
 */
static void mixed(void)
{
	for (long id = 10; id < 30; id++)
		request(id, 0, 0, "fast");
	request(1, 60, 0, "sleeps \033[2J");
	request(2, 0, 460, "computes");
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK(sched_setaffinity(0, sizeof(one), &one) == 0);
	start(compete, NULL);
	request(3, 0, 40, "competes");
}

static FRAME long pause_for(long ns)
{
	long first = now();
	while (now() - first < ns)
		continue;
	return now() - first;
}

/* Prints each call's time from inside and from around it. */
static void spread(void)
{
	for (long i = 0; i < 2000; i++) {
		long first = now();
		long inside = pause_for(i % 500 == 0 ? 5 * MS : i % 50 == 0 ? MS : i % 5 == 0 ? MS / 5 : MS / 50);
		printf("truth %ld %ld\n", inside, now() - first);
	}
}

static FRAME long descend(long depth)
{
	long first = now();
	if (depth)
		descend(depth - 1);
	else
		nap(30 * MS);
	return now() - first;
}

static void recursion(void)
{
	long first = now();
	long inside = descend(size);
	printf("truth %ld %ld\n", inside, now() - first);
}

static FRAME int leave_by_jump(void)
{
	return usleep(20000);
}

static void tail(void)
{
	for (volatile int i = 0; i < 3; i++) {
		long first = now();
		leave_by_jump();
		printf("truth %ld\n", now() - first);
	}
}

static jmp_buf escape;
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t stuck_tid;
static _Atomic long stuck_since;
static _Atomic long turns;

enum fate { RETURN, JUMP, EXIT_THREAD, EXEC, BLOCK, SPIN };

static FRAME void risky(long fate)
{
	if (fate == JUMP)
		longjmp(escape, 1);
	if (fate == EXIT_THREAD)
		pthread_exit(NULL);
	if (fate == EXEC)
		execl(arguments[0], arguments[0], "nap", NULL);
	stuck_since = now();
	stuck_tid = gettid();
	if (fate == BLOCK)
		pthread_mutex_lock(&held);
	if (fate == SPIN) {
		for (;;)
			turns++;
	}
	STAY();
}

static void *take_risk(void *fate)
{
	risky((long)fate);
	STAY();
	return NULL;
}

static FRAME void jump_from_below(void)
{
	volatile char padding[2000];
	padding[0] = 0;
	risky(JUMP + padding[0]);
	STAY();
}

/* What the abandoned calls left in the stack stays as it was, above the stack pointer. */
static FRAME void nap_below(void)
{
	volatile char padding[20000];
	padding[0] = 0;
	nap(30 * MS + padding[0]);
	STAY();
}

static void *abandon_and_wait(void *unused)
{
	if (!setjmp(escape))
		jump_from_below();
	stuck_tid = gettid();
	for (;;)
		nap_below();
	return unused;
}

/* Two calls return, and six never do. */
static void abandoned(void)
{
	risky(RETURN);
	for (volatile int i = 0; i < 3; i++) {
		if (!setjmp(escape))
			risky(JUMP);
	}
	risky(RETURN);
	pthread_join(start(take_risk, (void *)EXIT_THREAD), NULL);
	stuck_tid = 0;
	start(abandon_and_wait, NULL);
	while (!stuck_tid)
		nap(MS);
	nap(40 * MS);
	risky(EXEC);
}

static void just_nap(void)
{
	nap(10 * MS);
}

static bool is_asleep(pid_t tid)
{
	char text[300] = "";
	snprintf(text, sizeof(text), "/proc/self/task/%d/stat", tid);
	int fd = open(text, O_RDONLY);
	CHECK(fd >= 0 && read(fd, text, sizeof(text) - 1) > 0);
	close(fd);
	return strstr(text, ") S ");
}

/* Leaves one call blocked and one running. Prints each one's thread, and its time so far. */
static void get_stuck(void)
{
	pthread_mutex_lock(&held);
	start(take_risk, (void *)BLOCK);
	while (!stuck_tid || !is_asleep(stuck_tid))
		nap(MS);
	long blocked_tid = stuck_tid, blocked_since = stuck_since;
	clockid_t clock;
	CHECK(pthread_getcpuclockid(start(take_risk, (void *)SPIN), &clock) == 0);
	while (!turns)
		nap(MS);
	long until = 0;
	for (int half = 0; half < 2; half++) {
		until = now();
		for (long cpu = clock_ns(clock); clock_ns(clock) < cpu + 50 * MS;)
			nap(MS);
	}
	printf("truth %ld %ld\ntruth %d %ld\n", blocked_tid, now() - blocked_since, stuck_tid, until - stuck_since);
	fflush(stdout);
}

static void stay_stuck(void)
{
	sigset_t interrupt;
	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	pthread_sigmask(SIG_BLOCK, &interrupt, NULL);
	get_stuck();
	sigwaitinfo(&interrupt, NULL);
	puts("goes on");
	fflush(stdout);
	pause();
}

static void *answer(void *unused)
{
	nap(20 * MS);
	DOWSE_PROBE(subject, done, 1);
	return unused;
}

/* One pair ends in another thread, one in its own, and one is still open when the process is killed. */
static void handed_over(void)
{
	DOWSE_PROBE(subject, start, 3, 0, 0, "");
	DOWSE_PROBE(subject, start, 1, 0, 0, "");
	pthread_join(start(answer, NULL), NULL);
	request(2, 20, 0, "");
	fflush(stdout);
	raise(SIGKILL);
}

static ucontext_t contexts[2];

static FRAME void take_turns(long me)
{
	nap(10 * MS);
	swapcontext(&contexts[me], &contexts[!me]);
	nap(10 * MS);
	STAY();
}

static void second_coroutine(void)
{
	take_turns(1);
	exit(0);
}

/* Two calls in one thread overlap, and neither is inside the other. */
static void coroutines(void)
{
	static char stack[1 << 16];
	getcontext(&contexts[1]);
	contexts[1].uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&contexts[1], second_coroutine, 0);
	take_turns(0);
	setcontext(&contexts[1]);
}

static FRAME long migrate(void)
{
	long first = now();
	swapcontext(&contexts[1], &contexts[0]);
	return now() - first;
}

static void wander(void)
{
	for (;;) {
		long first = now();
		long inside = migrate();
		printf("truth %ld %ld\n", inside, now() - first);
		nap(10 * MS);
	}
}

static void *resume(void *unused)
{
	swapcontext(&contexts[0], &contexts[1]);
	return unused;
}

/* A coroutine's first call returns in another thread, where its second begins, which returns in the first thread. */
static void migrating(void)
{
	static char stack[1 << 16];
	getcontext(&contexts[1]);
	contexts[1].uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&contexts[1], wander, 0);
	resume(NULL);
	pthread_join(start(resume, NULL), NULL);
	resume(NULL);
}

static int pipes[2][2];

static void *echo(void *unused)
{
	for (char byte; read(pipes[0][0], &byte, 1) == 1;)
		CHECK(write(pipes[1][1], &byte, 1) == 1);
	return unused;
}

static FRAME void chat_once(void)
{
	char byte = 0;
	CHECK(write(pipes[0][1], &byte, 1) == 1 && read(pipes[1][0], &byte, 1) == 1);
}

static FRAME void chat_long(void)
{
	for (long i = 0; i < size; i++) {
		chat_once();
		if (i == size / 4)
			nap(1100 * MS);
	}
}

/* One long call with very many waits, which are in short calls of their own. */
static void chatter(void)
{
	CHECK(pipe(pipes[0]) == 0 && pipe(pipes[1]) == 0);
	start(echo, NULL);
	long delay = run_delay(), first = now();
	chat_long();
	long wall = now() - first;
	printf("truth %ld %ld\n", wall, run_delay() - delay);
}

static FRAME void trifle(void)
{
	STAY();
}

static void trifles(void)
{
	long first = now();
	for (long i = 0; i < size; i++)
		trifle();
	printf("truth %ld\n", now() - first);
}

/* Far shorter than a sampling period, but longer than the noise in the probes' cost, which could leave it no time. */
static FRAME void chore(void)
{
	for (volatile int i = 0; i < 20000; i++)
		continue;
}

static void chores(void)
{
	for (long i = 0; i < size; i++)
		chore();
	STAY();
}

static void forked(void)
{
	if (fork() == 0)
		request(1, 30, 0, "child");
	else
		wait(NULL);
}

static void poll_for_ever(void)
{
	for (;;)
		syscall(SYS_ppoll, NULL, 0, &(struct timespec){ .tv_nsec = 30L * MS }, NULL, 8);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} jobs[] = {
		{ "mixed", mixed },
		{ "spread", spread },
		{ "recursion", recursion },
		{ "tail", tail },
		{ "abandoned", abandoned },
		{ "nap", just_nap },
		{ "get-stuck", get_stuck },
		{ "stay-stuck", stay_stuck },
		{ "handed-over", handed_over },
		{ "coroutines", coroutines },
		{ "migrating", migrating },
		{ "chatter", chatter },
		{ "trifles", trifles },
		{ "chores", chores },
		{ "forked", forked },
		{ "ppoll", poll_for_ever },
	};
	arguments = argv;
	size = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	for (size_t i = 0; argc > 1 && i < sizeof(jobs) / sizeof(*jobs); i++) {
		if (strcmp(argv[1], jobs[i].name) == 0) {
			jobs[i].run();
			return 0;
		}
	}
	return 2;
}
