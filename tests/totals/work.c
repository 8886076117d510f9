/*
 * Uses CPU time in one of several shapes, and reports what the kernel charged for it.
 *
 *	totals-work SHAPE MILLISECONDS [wait]
 *
 * With "wait" it prints "ready" and waits for a line of input, and reports only what it uses after that. The report has
 * lines of a name and nanoseconds: "total" by getrusage(), with all descendants, "own" without them, and then the time
 * in each of the functions steady(), brief() and in_child().
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))

enum { US = 1000, MS = 1000 * US, BRIEF_NS = 300 * US, WORKERS = 3, UNWAITED_CHILDREN = 12 };

/* Shared with the children. */
static struct {
	_Atomic uint64_t steady, brief, in_child;
	_Atomic uint64_t unwaited; /* What getrusage() leaves out, since nobody waits for those children. */
	_Atomic uint64_t earlier;  /* What it takes in late: the time of children from before "ready". */
} * spent;

static uint64_t budget_ns;
static bool must_wait;
static uint64_t own_before, total_before;

static void require(bool has_worked, const char *what)
{
	if (!has_worked) {
		perror(what);
		exit(1);
	}
}

static uint64_t used_by(int who)
{
	struct rusage usage;
	getrusage(who, &usage);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000ULL * MS +
	       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * US;
}

static uint64_t used_in_all(void)
{
	return used_by(RUSAGE_SELF) + used_by(RUSAGE_CHILDREN) + spent->unwaited;
}

static bool has_budget(void)
{
	return used_in_all() - total_before < budget_ns;
}

static uint64_t thread_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000ULL * MS + now.tv_nsec;
}

/* Reading the clock is a system call, so a long spin does it seldom. */
static inline __attribute__((always_inline)) uint64_t spin(uint64_t ns)
{
	const uint64_t start = thread_ns(), rounds = ns > MS ? 400000 : 40000;
	uint64_t used = 0;
	for (; used < ns; used = thread_ns() - start) {
		for (uint64_t i = 0; i < rounds; i++)
			__asm__ volatile("");
	}
	return used;
}

static FUNCTION void steady(uint64_t ns)
{
	spent->steady += spin(ns);
}

static FUNCTION void brief(void)
{
	spent->brief += spin(BRIEF_NS);
}

static FUNCTION void in_child(uint64_t ns)
{
	spent->in_child += spin(ns);
}

static void begin(void)
{
	if (!must_wait)
		return;
	puts("ready");
	fflush(stdout);
	require(getchar() != EOF, "getchar");
	own_before = used_by(RUSAGE_SELF);
	total_before = used_in_all();
}

static void *steady_thread(void *unused)
{
	prctl(PR_SET_NAME, "steady");
	steady(budget_ns / 2);
	return unused;
}

static void *brief_thread(void *unused)
{
	prctl(PR_SET_NAME, "brief");
	brief();
	return unused;
}

static pthread_t start_thread(void *(*function)(void *))
{
	pthread_t thread;
	require(pthread_create(&thread, NULL, function, NULL) == 0, "pthread_create");
	return thread;
}

static pid_t start_child(void)
{
	pid_t child = fork();
	require(child >= 0, "fork");
	if (child == 0)
		prctl(PR_SET_NAME, "child");
	return child;
}

static void long_threads(void)
{
	begin();
	pthread_t threads[] = { start_thread(steady_thread), start_thread(steady_thread) };
	pthread_join(threads[0], NULL);
	pthread_join(threads[1], NULL);
}

static void short_threads(void)
{
	for (begin(); has_budget();)
		pthread_join(start_thread(brief_thread), NULL);
}

/* One long thread that keeps starting short ones. */
static void spawner(void)
{
	for (begin(); has_budget();) {
		steady(BRIEF_NS);
		pthread_join(start_thread(brief_thread), NULL);
	}
}

static void fork_storm(void)
{
	for (begin(); has_budget();) {
		if (start_child() == 0) {
			in_child(BRIEF_NS);
			_exit(0);
		}
		wait(NULL);
	}
}

/* MILLISECONDS is the number of rounds. */
static void shell_loop(void)
{
	char rounds[32];
	snprintf(rounds, sizeof(rounds), "%d", (int)(budget_ns / MS));
	begin();
	if (start_child() == 0) {
		execl("/bin/sh", "sh", "-c", "i=0; while [ $i -lt $0 ]; do /bin/true; i=$((i + 1)); done", rounds,
		      NULL);
		require(false, "/bin/sh");
	}
	wait(NULL);
}

/* Returns when every other process has closed its end for writing. */
static void wait_for_close(const int ends[2])
{
	close(ends[1]);
	require(read(ends[0], &(char){ 0 }, 1) == 0, "read");
}

/* The workers are there before it is ready, and each has a parent of its own kind but the first. */
static void prefork(void)
{
	int started[2], go[2];
	require(pipe(started) == 0 && pipe(go) == 0, "pipe");
	int depth = 0;
	while (depth < WORKERS && start_child() == 0)
		depth++;
	if (depth) {
		close(started[1]);
		wait_for_close(go);
		in_child(budget_ns / (WORKERS + 1));
		wait(NULL);
		_exit(0);
	}
	wait_for_close(started);
	begin();
	close(go[1]);
	steady(budget_ns / (WORKERS + 1));
	wait(NULL);
}

/* Two children work before it is ready. One is a zombie by then, the other works on, and it reaps both afterwards. */
static void latecomers(void)
{
	int started[2], go[2];
	const pid_t zombie = start_child();
	if (zombie == 0) {
		spin(budget_ns / 4);
		spent->earlier += used_by(RUSAGE_SELF);
		_exit(0);
	}
	require(waitid(P_PID, zombie, &(siginfo_t){ 0 }, WEXITED | WNOWAIT) == 0, "waitid");
	require(pipe(started) == 0 && pipe(go) == 0, "pipe");
	if (start_child() == 0) {
		spin(budget_ns / 4);
		spent->earlier += used_by(RUSAGE_SELF);
		close(started[1]);
		wait_for_close(go);
		in_child(budget_ns / 2);
		_exit(0);
	}
	wait_for_close(started);
	begin();
	close(go[1]);
	while (wait(NULL) > 0)
		continue;
	steady(budget_ns / 2);
}

static void run_unwaited_children(bool are_orphans)
{
	begin();
	for (int i = 0; i < UNWAITED_CHILDREN; i++) {
		int done[2];
		require(pipe(done) == 0, "pipe");
		if (start_child() == 0) {
			if (are_orphans && start_child() != 0)
				_exit(0);
			in_child(budget_ns / UNWAITED_CHILDREN);
			spent->unwaited += used_by(RUSAGE_SELF);
			_exit(0);
		}
		wait_for_close(done);
		close(done[0]);
		wait(NULL);
	}
}

/* The kernel reaps these children itself, and adds their time to nobody's. */
static void ignored_children(void)
{
	signal(SIGCHLD, SIG_IGN);
	run_unwaited_children(false);
}

static void orphans(void)
{
	run_unwaited_children(true);
}

static void report(const char *name, uint64_t ns)
{
	printf("%s %llu\n", name, (unsigned long long)ns);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} shapes[] = {
		{ "long", long_threads }, { "short", short_threads },	   { "spawner", spawner },
		{ "storm", fork_storm },  { "shell", shell_loop },	   { "prefork", prefork },
		{ "orphans", orphans },	  { "ignored", ignored_children }, { "latecomers", latecomers },
	};
	spent = mmap(NULL, sizeof(*spent), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	require(spent != MAP_FAILED, "mmap");
	for (size_t i = 0; argc >= 3 && i < sizeof(shapes) / sizeof(shapes[0]); i++) {
		if (strcmp(argv[1], shapes[i].name) != 0)
			continue;
		budget_ns = strtoull(argv[2], NULL, 10) * MS;
		must_wait = argc > 3;
		shapes[i].run();
		report("total", used_in_all() - total_before - spent->earlier);
		report("own", used_by(RUSAGE_SELF) - own_before);
		report("steady", spent->steady);
		report("brief", spent->brief);
		report("in_child", spent->in_child);
		return 0;
	}
	fputs("usage: totals-work SHAPE MILLISECONDS [wait]\n", stderr);
	return 2;
}
