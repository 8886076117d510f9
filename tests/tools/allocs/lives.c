/* Blocks whose lives are known. The first argument names the job. */
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "blocks.h"

#define SITE(name)                                                                                                     \
	FRAME static void *name(size_t size)                                                                           \
	{                                                                                                              \
		return OPAQUE(malloc(size));                                                                           \
	}

SITE(first)
SITE(second)
SITE(third)
SITE(fourth)
SITE(fifth)

FRAME static void *grow(void *block, size_t size)
{
	return OPAQUE(realloc(block, size));
}

static void *release(void *block)
{
	free(block);
	return NULL;
}

static void in_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, function, argument) == 0);
	pthread_join(thread, NULL);
}

static long now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* At the peak, `first` has 200,000 bytes and `second` 700,000. It prints how long it has run by then. */
static void peak(void)
{
	long start = now_ms();
	free(third(800000));
	void *blocks[3] = { 0 };
	for (int i = 0; i < OPAQUE(3); i++)
		blocks[i] = first(100000);
	free(blocks[0]);
	usleep(50000);
	dprintf(STDERR_FILENO, "%ld\n", now_ms() - start);
	void *large = second(700000);
	CHECK(!OPAQUE(realloc(OPAQUE(large), HUGE_SIZE)));
	free(blocks[1]);
	in_thread(release, large);
	OPAQUE(realloc(fourth(500000), 790000));
}

/* Only the 105 blocks of `first` and the one of `fourth` are temporary. */
static void temporary(void)
{
	for (int i = 0; i < OPAQUE(105); i++)
		free(first(10));
	void *outer = second(20);
	void *kept = third(30);
	free(outer);
	CHECK(!OPAQUE(realloc(OPAQUE(kept), HUGE_SIZE)));
	OPAQUE(realloc(fourth(40), 4000));
	/* The second thread reuses the stack of the first, and so allocates nothing. */
	in_thread(release, NULL);
	in_thread(release, second(50));
}

enum { THREADS = 4, ROUNDS = 500 };
static void *slot;

/* Each thread frees the blocks of others, and one block is left. */
static void *trade(void *unused)
{
	for (int i = 0; i < ROUNDS; i++)
		free(__atomic_exchange_n(&slot, OPAQUE(realloc(first(64), 5000)), __ATOMIC_ACQ_REL));
	return unused;
}

static pthread_barrier_t barrier;

/* All the threads have all their blocks at one moment. */
static void *crowd_in(void *unused)
{
	void *blocks[ROUNDS];
	for (int i = 0; i < ROUNDS; i++)
		blocks[i] = first(100);
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < ROUNDS; i++) {
		free(blocks[i]);
		free(second(99));
	}
	return unused;
}

static void threads(void *(*function)(void *))
{
	pthread_t all[THREADS];
	pthread_barrier_init(&barrier, NULL, THREADS);
	for (int i = 0; i < THREADS; i++)
		CHECK(pthread_create(&all[i], NULL, function, NULL) == 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(all[i], NULL);
}

/* Two children, one after the other, free their copy of the parent's block. The second then execs. */
static void family(char *program)
{
	void *inherited = first(100000);
	for (int i = 0; i < OPAQUE(2); i++) {
		if (fork() == 0) {
			free(inherited);
			second(200000);
			if (i)
				execl(program, program, "third", NULL);
			_exit(0);
		}
		wait(NULL);
	}
}

static void many(long count)
{
	void **blocks = second(count * sizeof(*blocks));
	for (long i = 0; i < count; i++)
		blocks[i] = first(16);
	for (long i = 1; i < count; i++)
		free(blocks[i]);
	free(blocks);
}

static void *in_brief_thread(void *unused)
{
	fifth(1000);
	return unused;
}

/*
 * A period allocates 4,096 bytes, so a sample at each 4,096 would always fall on the same call. The blocks of
 * `first` and `second` are temporary. Those of `grow` last until the peak.
 */
static void periodic(void)
{
	enum { PERIODS = 4000, BRIEF_THREADS = 1000 };
	static void *resized[PERIODS];
	for (int i = 0; i < PERIODS; i++) {
		free(first(1000));
		resized[i] = grow(second(96), 3000);
	}
	for (int i = 0; i < BRIEF_THREADS; i++)
		in_thread(in_brief_thread, NULL);
	fourth(1 << 20);
	for (int i = 0; i < PERIODS; i++)
		free(resized[i]);
}

static void tiny(void)
{
	for (int i = 0; i < OPAQUE(4000); i++) {
		first(0);
		second(1);
		third(5);
	}
}

int main(int argc, char **argv)
{
	CHECK(argc > 1);
	/* For a tracer to attach. Unlike stdio, this allocates nothing. */
	if (strcmp(argv[argc - 1], "wait") == 0)
		CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &(char){ 0 }, 1) == 0);
	if (strcmp(argv[1], "peak") == 0)
		peak();
	if (strcmp(argv[1], "temporary") == 0)
		temporary();
	if (strcmp(argv[1], "threads") == 0)
		threads(trade);
	if (strcmp(argv[1], "crowd") == 0)
		threads(crowd_in);
	if (strcmp(argv[1], "family") == 0)
		family(argv[0]);
	if (strcmp(argv[1], "many") == 0)
		many(atol(argv[2]));
	if (strcmp(argv[1], "periodic") == 0)
		periodic();
	if (strcmp(argv[1], "tiny") == 0)
		tiny();
	if (strcmp(argv[1], "third") == 0)
		third(150000);
	if (strcmp(argv[1], "exec") == 0 && first(1000))
		execl(argv[0], argv[0], "third", NULL);
	return 0;
}
