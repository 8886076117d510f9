/*
 * Scenes for the tests of the BPF sampler: totals-scenes SCENE [NUMBER]
 *
 * A scene that prints "ready" goes on after a line of input. Times are in nanoseconds, on CLOCK_MONOTONIC.
 */
#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <linux/sched.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))
#define US 1000L
#define MS (1000 * US)

static long number;

static void require(bool has_worked, const char *what)
{
	if (!has_worked) {
		perror(what);
		exit(1);
	}
}

static long now(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static inline __attribute__((always_inline)) long spin(long ns)
{
	long start = now(CLOCK_THREAD_CPUTIME_ID), used = 0;
	for (; used < ns; used = now(CLOCK_THREAD_CPUTIME_ID) - start) {
		for (int i = 0; i < 20000; i++)
			__asm__ volatile("");
	}
	return used;
}

static FUNCTION void nap(long ns)
{
	nanosleep(&(struct timespec){ .tv_sec = ns / (1000 * MS), .tv_nsec = ns % (1000 * MS) }, NULL);
}

static FUNCTION void await_line(void)
{
	puts("ready");
	char line;
	require(read(STDIN_FILENO, &line, 1) == 1, "read");
}

static bool has_input(void)
{
	return poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 0) > 0;
}

static void keep_to_this_cpu(void)
{
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	require(sched_setaffinity(0, sizeof(cpus), &cpus) == 0, "sched_setaffinity");
}

struct role {
	const char *name;
	void (*play)(void);
	long created;
	pthread_t thread;
};

/* Prints its name, pid, tid and CPU; a time before its creation, its start and its end; and its CPU time. */
static void *play_role(void *argument)
{
	const struct role *role = argument;
	long start = now(CLOCK_MONOTONIC);
	prctl(PR_SET_NAME, role->name);
	role->play();
	printf("%s %d %d %d %ld %ld %ld %ld\n", role->name, getpid(), gettid(), sched_getcpu(), role->created, start,
	       now(CLOCK_MONOTONIC), now(CLOCK_THREAD_CPUTIME_ID));
	return NULL;
}

static void start_role(struct role *role)
{
	role->created = now(CLOCK_MONOTONIC);
	require(pthread_create(&role->thread, NULL, play_role, role) == 0, "pthread_create");
}

static FUNCTION void sleeper(void)
{
	nap(number * MS);
}

static FUNCTION void spinner(void)
{
	spin(number * MS / 4);
}

static FUNCTION void bursts(void)
{
	for (long end = now(CLOCK_MONOTONIC) + number * MS; now(CLOCK_MONOTONIC) < end;) {
		spin(100 * US);
		nap(2 * MS);
	}
}

static FUNCTION void brief(void)
{
	spin(300 * US);
}

/* Threads of every habit, on one CPU, for about NUMBER milliseconds. */
static void lives(void)
{
	keep_to_this_cpu();
	struct role roles[] = { { .name = "sleeper", .play = sleeper },
				{ .name = "spinner", .play = spinner },
				{ .name = "rival", .play = spinner },
				{ .name = "bursts", .play = bursts } };
	const size_t count = sizeof(roles) / sizeof(roles[0]);
	for (size_t i = 0; i < count; i++)
		start_role(&roles[i]);
	for (int i = 0; i < 50; i++) {
		struct role role = { .name = "brief", .play = brief };
		start_role(&role);
		pthread_join(role.thread, NULL);
	}
	for (size_t i = 0; i < count; i++)
		pthread_join(roles[i].thread, NULL);
}

static FUNCTION long short_burst(void)
{
	return spin(100 * US);
}

static FUNCTION long long_burst(void)
{
	return spin(400 * US);
}

/* NUMBER rounds. Prints the CPU time of each kind of burst. */
static void two_bursts(void)
{
	long short_ns = 0, long_ns = 0;
	for (long i = 0; i < number; i++) {
		short_ns += short_burst();
		nap(1 + random() % (100 * US));
		long_ns += long_burst();
		nap(1 + random() % (100 * US));
	}
	printf("%ld %ld\n", short_ns, long_ns);
}

static int ping[2];

static void *answer(void *unused)
{
	prctl(PR_SET_NAME, "answer");
	for (char byte; read(ping[1], &byte, 1) == 1;)
		require(write(ping[1], &byte, 1) == 1, "write");
	return unused;
}

/* NUMBER round trips between two threads, between two waits for input. */
static void chatter(void)
{
	pthread_t thread;
	keep_to_this_cpu();
	require(socketpair(AF_UNIX, SOCK_STREAM, 0, ping) == 0, "socketpair");
	require(pthread_create(&thread, NULL, answer, NULL) == 0, "pthread_create");
	await_line();
	char byte = 0;
	for (long i = 0; i < number; i++)
		require(write(ping[0], &byte, 1) == 1 && read(ping[0], &byte, 1) == 1, "ping");
	close(ping[0]);
	pthread_join(thread, NULL);
	await_line();
}

/* Answers each byte of its input. Prints the CPU time that this took. */
static void echo(void)
{
	await_line();
	long start = now(CLOCK_PROCESS_CPUTIME_ID);
	for (char byte; read(STDIN_FILENO, &byte, 1) == 1;)
		require(write(STDOUT_FILENO, &byte, 1) == 1, "write");
	printf("%ld\n", now(CLOCK_PROCESS_CPUTIME_ID) - start);
}

static void *run_again(void *unused)
{
	nap(20 * MS);
	execl("/proc/self/exe", "totals-scenes", "nap", "50", NULL);
	return unused;
}

static void exec_by_thread(void)
{
	pthread_t thread;
	require(pthread_create(&thread, NULL, run_again, NULL) == 0, "pthread_create");
	pause();
}

/* Each generation forks the next a moment later, until there is input. Each prints its pid, and stays to the end. */
static void dynasty(void)
{
	puts("ready");
	for (int generation = 0; generation < number && !has_input(); generation++) {
		nap(MS);
		pid_t child = fork();
		require(child >= 0, "fork");
		if (child) {
			waitpid(child, NULL, 0);
			return;
		}
		printf("%d\n", getpid());
	}
	while (!has_input())
		nap(10 * MS);
}

/* A parent and its child keep making one system call. */
static void askers(void)
{
	if (fork() == 0) {
		prctl(PR_SET_NAME, "worker");
		puts("ready");
	}
	for (; !has_input(); nap(10 * MS))
		getppid();
}

/* A child that has ended, and whose pid is printed. */
static void bereaved(void)
{
	await_line();
	pid_t child = fork();
	require(child >= 0, "fork");
	if (!child) {
		spin(50 * MS);
		_exit(0);
	}
	waitpid(child, NULL, 0);
	printf("%d\n", child);
	await_line();
}

/* Works in a child whose pid is NUMBER. */
static void heir(void)
{
	pid_t wanted = (pid_t)number;
	struct clone_args arguments = { .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&wanted, .set_tid_size = 1 };
	long child = syscall(SYS_clone3, &arguments, sizeof(arguments));
	require(child >= 0, "clone3");
	if (!child) {
		prctl(PR_SET_NAME, "heir");
		spin(100 * MS);
		_exit(0);
	}
	wait(NULL);
}

/* Works and sleeps with a watchpoint on its own return address, and prints how often the kernel has touched that. */
static FUNCTION void watched(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_BREAKPOINT,
					.size = sizeof(attr),
					.bp_type = HW_BREAKPOINT_RW,
					.bp_addr = (uintptr_t)__builtin_frame_address(0) + 8,
					.bp_len = HW_BREAKPOINT_LEN_8,
					.exclude_user = true };
	int watchpoint = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	if (watchpoint < 0) {
		printf("no watchpoint: %s\n", strerror(errno));
		return;
	}
	await_line();
	for (int i = 0; i < 20; i++) {
		spin(5 * MS);
		nap(MS);
	}
	uint64_t count;
	require(read(watchpoint, &count, sizeof(count)) == sizeof(count), "read");
	printf("%lu\n", count);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenes[] = {
		{ "lives", lives },
		{ "nap", sleeper },
		{ "two-bursts", two_bursts },
		{ "chatter", chatter },
		{ "exec-by-thread", exec_by_thread },
		{ "dynasty", dynasty },
		{ "bereaved", bereaved },
		{ "heir", heir },
		{ "watched", watched },
		{ "askers", askers },
		{ "echo", echo },
	};
	setvbuf(stdout, NULL, _IOLBF, 0);
	number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(scenes[0]); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			scenes[i].run();
			return 0;
		}
	}
	fputs("usage: totals-scenes SCENE [NUMBER]\n", stderr);
	return 2;
}
