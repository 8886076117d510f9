/*
 * Does what each argument says, in turn:
 *	first, second	spend 0.1 s of CPU time in the function of that name
 *	thread, child	run second() on a thread called "helper", or in a child process
 *	polls		work between short epoll_wait() calls, and print how many failed
 *	writes		call write() 25 times from first_writer()
 *	forever		say "ready", and run first() until killed
 *	abort, NUMBER	end so
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sum;

static inline __attribute__((always_inline)) void add_up(unsigned long count)
{
	for (unsigned long i = 0; i < count; i++)
		sum += i;
}

static double cpu_seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

/* A virtual CPU can stand still for longer than all of this, and the clock goes on. So only so much of a round counts.
 */
static inline __attribute__((always_inline)) double round_seconds(double *last)
{
	double before = *last;
	*last = cpu_seconds();
	return *last - before < 0.005 ? *last - before : 0.005;
}

static __attribute__((noinline)) void first(void)
{
	double spent = 0, last = cpu_seconds();
	while ((spent += round_seconds(&last)) < 0.1)
		add_up(200000);
}

static __attribute__((noinline)) void second(void)
{
	double spent = 0, last = cpu_seconds();
	while ((spent += round_seconds(&last)) < 0.1)
		add_up(200001);
}

static void *helper(void *unused)
{
	pthread_setname_np(pthread_self(), "helper");
	second();
	return unused;
}

static void polls(void)
{
	int set = epoll_create1(0);
	int failures = 0;
	for (int i = 0; i < 300; i++) {
		add_up(100000);
		failures += epoll_wait(set, &(struct epoll_event){ 0 }, 1, 1) < 0;
	}
	printf("%d failed\n", failures);
}

static __attribute__((noinline)) void first_writer(void)
{
	for (int i = 0; i < 25; i++)
		sum += write(STDOUT_FILENO, ".", 1);
}

static void forever(void)
{
	puts("ready");
	fflush(stdout);
	for (;;)
		first();
}

static void in_thread(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, helper, NULL);
	pthread_join(thread, NULL);
}

static void in_child(void)
{
	if (fork() == 0) {
		second();
		_exit(0);
	}
	wait(NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *word;
		void (*run)(void);
	} steps[] = {
		{ "first", first }, { "second", second },	{ "thread", in_thread }, { "child", in_child },
		{ "polls", polls }, { "writes", first_writer }, { "forever", forever },	 { "abort", abort },
	};
	for (int i = 1; i < argc; i++) {
		for (size_t j = 0; j < sizeof(steps) / sizeof(steps[0]); j++) {
			if (strcmp(argv[i], steps[j].word) == 0)
				steps[j].run();
		}
	}
	return (int)strtol(argv[argc - 1], NULL, 10);
}
