/* Allocates and waits under stacks that options can tell apart. The tests know the numbers of two of its lines. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define FRAME __attribute__((noinline))

void *volatile kept;
volatile int levels = 3;

static inline __attribute__((always_inline)) void reserve(void)
{
	kept = malloc(50000);
}

FRAME void medium(void)
{
	reserve();
}

FRAME void large(void)
{
	kept = malloc(900000);
}

FRAME void descend(int depth, size_t size)
{
	if (depth)
		descend(depth - 1, size);
	else
		kept = malloc(size);
	kept = NULL;
}

FRAME void *work(void *unused)
{
	kept = malloc(70);
	nanosleep(&(struct timespec){ .tv_nsec = 100000000 }, NULL);
	return unused;
}

int main(void)
{
	large();
	medium();
	for (int depth = 0; depth < levels; depth++)
		descend(depth, 1000 * (size_t)(depth + 1));
	for (int i = 1; i < levels; i++) {
		pthread_t thread;
		pthread_create(&thread, NULL, work, NULL);
		pthread_join(thread, NULL);
	}
	return 0;
}
