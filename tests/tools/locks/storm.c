/*
 * storm SLEEPS: four threads fight over one mutex until they have slept that often. Each yields the CPU while it holds
 * it, so that one CPU is enough. It prints the sleeps that the kernel counted, and the time spent in taking the mutex.
 */
#include "contend.h"

#include <sched.h>
#include <sys/resource.h>

enum { THREADS = 4 };

pthread_mutex_t hot;
static long wanted;
static long sleeps;
static int64_t ns;

static long sleeps_so_far(void)
{
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

FRAME static void *fight(void *unused)
{
	for (int is_over = 0; !is_over;) {
		long before = sleeps_so_far();
		int64_t start = now();
		pthread_mutex_lock(&hot);
		ns += now() - start;
		sleeps += sleeps_so_far() - before;
		is_over = sleeps >= wanted;
		sched_yield();
		pthread_mutex_unlock(&hot);
	}
	return unused;
}

int main(int argc, char **argv)
{
	wanted = argc > 1 ? atol(argv[1]) : 0;
	/* Of two threads that first touch a page together, one sleeps, and the kernel would count that. */
	pthread_mutex_lock(&hot);
	(void)now();
	(void)sleeps_so_far();
	pthread_mutex_unlock(&hot);
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, fight, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	printf("%ld %lld\n", sleeps, (long long)ns);
}
