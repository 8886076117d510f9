/*
 * Threads that tell a script what to do with its variables. They call getppid(), which ignores its arguments, with a
 * step, a number and the thread's index.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_THREADS = 50 };

static long steps, numbers;
static char *program;

static void *count(void *index)
{
	for (long step = 0; step < steps; step++) {
		for (long number = 1; number <= numbers; number++)
			syscall(SYS_getppid, step, number, index);
	}
	return NULL;
}

static void *count_and_exec(void *index)
{
	count(index);
	execl(program, program, "after", NULL);
	exit(1);
}

static void run_threads(void *(*run)(void *), long first, long total)
{
	pthread_t threads[MOST_THREADS];
	for (long i = 0; i < total; i++) {
		if (pthread_create(&threads[i], NULL, run, (void *)(first + i)))
			exit(1);
	}
	for (long i = 0; i < total; i++)
		pthread_join(threads[i], NULL);
}

/* THREADS STEPS NUMBERS [PAUSE_US], with a pause after every MOST_THREADS threads; or `exec`. */
int main(int argc, char **argv)
{
	program = argv[0];
	if (strcmp(argv[1], "after") == 0)
		return syscall(SYS_getppid, 1L, 1L, 1L) < 0;
	if (strcmp(argv[1], "exec") == 0) {
		steps = numbers = 1;
		count(NULL);
		run_threads(count_and_exec, 1, 1);
	}
	long total = strtol(argv[1], NULL, 10);
	steps = strtol(argv[2], NULL, 10);
	numbers = strtol(argv[3], NULL, 10);
	for (long first = 0; first < total; first += MOST_THREADS) {
		run_threads(count, first, total - first < MOST_THREADS ? total - first : MOST_THREADS);
		if (argc > 4)
			usleep(strtol(argv[4], NULL, 10));
	}
	return 0;
}
