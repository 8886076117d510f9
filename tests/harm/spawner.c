/*
 * Usage: spawner STEP...
 *
 *	fork=P, vfork=P, spawn=P, raw=P	run the program P in a child that is made in that way
 *	exec=P, thread-exec=P		become it
 *	crowded-exec=N			become itself N times, each time while other threads run
 *	load=L				load the library L
 *	reload=L			load and unload it 100 times, and print the fewest sleeps that one round took
 *	wait				print "ready", and wait for a line of input
 */
#include <dlfcn.h>
#include <err.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void *become(void *path)
{
	execl(path, path, NULL);
	_exit(127);
}

static void reap(pid_t child)
{
	int status = -1;
	if (waitpid(child, &status, WUNTRACED | WCONTINUED) != child || status != 0)
		errx(1, "a child has the status %#x", status);
}

static void by_fork(char *path)
{
	pid_t child = fork();
	if (child == 0)
		become(path);
	reap(child);
}

static void by_vfork(char *path)
{
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
	if (child == 0) {
		execl(path, path, NULL);
		_exit(127);
	}
	reap(child);
}

static void by_spawn(char *path)
{
	pid_t child = -1;
	posix_spawn(&child, path, NULL, NULL, (char *[]){ path, NULL }, environ);
	reap(child);
}

static void by_raw_call(char *path)
{
	pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (child == 0)
		become(path);
	reap(child);
}

/* A failed try comes first, as in a search of PATH. */
static void by_exec(char *path)
{
	execl("/no/such/program", "program", NULL);
	become(path);
}

static void by_thread(char *path)
{
	pthread_t thread;
	pthread_create(&thread, NULL, become, path);
	pthread_join(thread, NULL);
}

static void *spin(void *unused)
{
	for (;;)
		sched_yield();
	return unused;
}

static void exec_in_crowd(char *count)
{
	char again[64];
	long left = strtol(count, NULL, 10);
	if (left == 0)
		return;
	for (int i = 0; i < 3; i++)
		pthread_create(&(pthread_t){ 0 }, NULL, spin, NULL);
	usleep(2000);
	snprintf(again, sizeof(again), "crowded-exec=%ld", left - 1);
	execl("/proc/self/exe", "spawner", again, NULL);
	err(1, "exec");
}

#ifndef NO_DLOPEN
static void *open_library(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);
	if (!library)
		errx(1, "%s", dlerror());
	return library;
}

static void load(char *path)
{
	open_library(path);
}

/* A load that is held always sleeps. Any other may too, while some tracer places probes in the C library. */
static void reload(char *path)
{
	long fewest = LONG_MAX;
	dlclose(open_library(path));
	for (int i = 0; i < 100; i++) {
		struct rusage before, after;
		getrusage(RUSAGE_THREAD, &before);
		dlclose(open_library(path));
		getrusage(RUSAGE_THREAD, &after);
		if (after.ru_nvcsw - before.ru_nvcsw < fewest)
			fewest = after.ru_nvcsw - before.ru_nvcsw;
	}
	dprintf(STDOUT_FILENO, "slept %ld\n", fewest);
}
#endif

static void wait_for_line(char *rest)
{
	dprintf(STDOUT_FILENO, "ready%s\n", rest);
	while (getchar() > '\n')
		continue;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *start;
		void (*run)(char *rest);
	} steps[] = {
		{ "fork=", by_fork },	   { "vfork=", by_vfork },
		{ "spawn=", by_spawn },	   { "raw=", by_raw_call },
		{ "exec=", by_exec },	   { "thread-exec=", by_thread },
		{ "wait", wait_for_line }, { "crowded-exec=", exec_in_crowd },
#ifndef NO_DLOPEN
		{ "load=", load },	   { "reload=", reload },
#endif
	};
	for (int i = 1; i < argc; i++) {
		for (size_t j = 0; j < sizeof(steps) / sizeof(steps[0]); j++) {
			if (strncmp(argv[i], steps[j].start, strlen(steps[j].start)) == 0)
				steps[j].run(argv[i] + strlen(steps[j].start));
		}
	}
	dprintf(STDOUT_FILENO, "done\n");
	return 0;
}
