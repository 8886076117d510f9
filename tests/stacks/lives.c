/* Processes and libraries that come and go, and programs that wait or write. See main(). */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"

FRAME void hot(void)
{
	SPIN(ROUND);
}

FRAME void shape_child(long ms)
{
	for (long end = cpu_ms() + ms; cpu_ms() < end;)
		hot();
}

/* Runs `count` children in turn: the command, or with none a copy of this process that works for 4 ms. */
FRAME void spawn(long count, char **command)
{
	while (count--) {
		pid_t child = fork();
		if (!child && *command)
			execv(*command, command);
		if (!child) {
			shape_child(4);
			_exit(*command != NULL);
		}
		int status;
		require(waitpid(child, &status, 0) == child && status == 0);
	}
}

FRAME void call_first(void (*entry)(void))
{
	entry();
	STAY();
}

FRAME void call_second(void (*entry)(void))
{
	entry();
	STAY();
}

FRAME void shape_reload(void (*caller)(void (*)(void)), void (*entry)(void))
{
	for (long end = cpu_ms() + 8; cpu_ms() < end;)
		caller(entry);
}

FRAME void reload(long count, char **paths)
{
	void (*previous)(void) = NULL;
	for (long i = 0; i < count; i++) {
		void *library = dlopen(paths[i % 2], RTLD_NOW);
		require(library != NULL);
		void (*entry)(void) = *(void (**)(void))dlsym(library, "plugin_entry");
		require(!previous || entry == previous);
		previous = entry;
		shape_reload(i % 2 ? call_second : call_first, entry);
		dlclose(library);
	}
}

static int sink;

FRAME void emit(void)
{
	require(write(sink, "x", 1) == 1);
}

FRAME void often(void)
{
	emit();
	STAY();
}

FRAME void seldom(int more)
{
	if (more)
		seldom(more - 1);
	else
		emit();
	STAY();
}

FRAME void writes(long count, int depth)
{
	sink = open("/dev/null", O_WRONLY);
	for (long i = 0; i < count; i++) {
		if (i % 4)
			often();
		else
			seldom(depth);
	}
}

FRAME void wide(void)
{
	volatile char block[800 << 10];
	for (size_t i = 0; i < sizeof(block); i += 512)
		block[i] = 1;
	emit();
	STAY();
}

/* The frames that tell these stacks apart lie far from the leaf. */
FRAME void wide_writes(long count)
{
	sink = open("/dev/null", O_WRONLY);
	for (long i = 0; i < count; i++)
		(i % 4 ? call_first : call_second)(wide);
}

FRAME void nap(long ms)
{
	usleep(1000 * ms);
	STAY();
}

FRAME void await_line(void)
{
	char byte;
	require(read(0, &byte, 1) >= 0);
}

static pthread_barrier_t barrier;

FRAME void *shape_crowd(void *rounds)
{
	pthread_barrier_wait(&barrier);
	for (long i = 0; i < (long)rounds; i++)
		hot();
	return NULL;
}

FRAME void crowd(long count)
{
	pthread_t *threads = calloc(count, sizeof(*threads));
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 18);
	pthread_barrier_init(&barrier, NULL, count);
	for (long i = 0; i < count; i++)
		require(pthread_create(&threads[i], &small, shape_crowd, (void *)(i % 500 ? 1L : 100L)) == 0);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

/*
 * Does each "WORD NUMBER" in turn. `spawn` and `reload` take all the rest. After `timed`, each word is printed with the
 * nanoseconds that it took.
 */
int main(int argc, char **argv)
{
	int is_timed = 0;
	for (char **word = argv + 1; word + 1 < argv + argc; word += 2) {
		long number = strtol(word[1], NULL, 10), start_ns = clock_ns(CLOCK_MONOTONIC);
		if (strcmp(*word, "spawn") == 0 || strcmp(*word, "reload") == 0) {
			(**word == 's' ? spawn : reload)(number, word + 2);
			break;
		}
		if (strcmp(*word, "work") == 0)
			shape_child(number);
		else if (strcmp(*word, "write") == 0)
			writes(number, 1);
		else if (strcmp(*word, "write-deep") == 0)
			writes(number, 26);
		else if (strcmp(*word, "write-wide") == 0)
			wide_writes(number);
		else if (strcmp(*word, "nap") == 0)
			nap(number);
		else if (strcmp(*word, "crowd") == 0)
			crowd(number);
		else if (strcmp(*word, "vanish") == 0)
			require(unlink(argv[0]) == 0);
		else if (strcmp(*word, "await") == 0 && write(1, "\n", 1) == 1)
			await_line();
		else if (strcmp(*word, "timed") == 0)
			is_timed = 1;
		else
			abort();
		if (is_timed)
			printf("%s %ld\n", *word, clock_ns(CLOCK_MONOTONIC) - start_ns);
	}
	return 0;
}
