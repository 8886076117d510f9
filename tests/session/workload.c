/* Makes system calls whose number and arguments the tests know. Usage: workload JOB [COUNT] */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* No process has it open, so that the calls fail at once. */
enum { NO_FILE = 12345 };

static long count;
static volatile long sink;

#define SEPARATE __attribute__((noinline))

SEPARATE static void emit(const char *text)
{
	sink += write(NO_FILE, text, strlen(text));
}

SEPARATE static void first_path(void)
{
	emit("first");
	sink += 1;
}

SEPARATE static void second_path(void)
{
	emit("second");
	sink += 2;
}

static void two_paths(void)
{
	for (long i = 0; i < count; i++) {
		if (i % 10 < 3)
			first_path();
		else
			second_path();
	}
}

/* The size of each write is its number. */
static void *write_numbered(void *text)
{
	for (long i = 1; i <= count; i++)
		sink += write(NO_FILE, text, i);
	return NULL;
}

/* Each bit of the number picks one frame, so every number has a stack of its own. */
static void descend(long number, long rest);

SEPARATE static void by_zero(long number, long rest)
{
	descend(number, rest / 2);
	sink += 1;
}

SEPARATE static void by_one(long number, long rest)
{
	descend(number, rest / 2);
	sink += 2;
}

__attribute__((always_inline)) inline static void descend(long number, long rest)
{
	if (rest)
		(rest % 2 ? by_one : by_zero)(number, rest);
	else
		sink += write(NO_FILE, "", number);
}

static void *write_by_numbered_paths(void *unused)
{
	for (long i = 1; i <= count; i++)
		descend(i, i);
	return unused;
}

static void in_two_threads(void *(*run)(void *))
{
	static char texts[2][41];
	pthread_t threads[2];
	for (int i = 0; i < 2; i++) {
		memset(texts[i], 'a' + i, 40);
		pthread_create(&threads[i], NULL, run, texts[i]);
	}
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
}

static void two_threads(void)
{
	in_two_threads(write_numbered);
}

static void many_stacks(void)
{
	in_two_threads(write_by_numbered_paths);
}

static void long_path(void)
{
	char *path = calloc(count + 1, 1);
	memset(path, 'p', count);
	sink += openat(NO_FILE, path, O_RDONLY);
	free(path);
}

/* Shows what a tracer has done to the buffer. */
static void show_buffer(void)
{
	char text[16] = "untouched";
	emit(text);
	puts(text);
}

static void on_request(void)
{
	printf("%d\n", getpid());
	fflush(stdout);
	if (getchar() != EOF)
		two_paths();
}

/* Writes each number four times. */
static void threads_on_request(void)
{
	printf("%d\n", getpid());
	fflush(stdout);
	if (getchar() == EOF)
		return;
	two_threads();
	two_threads();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} jobs[] = {
		{ "paths", two_paths },		 { "threads", two_threads }, { "open", long_path },
		{ "buffer", show_buffer },	 { "wait", on_request },     { "stacks", many_stacks },
		{ "flood", threads_on_request },
	};
	count = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
	for (size_t i = 0; argc > 1 && i < sizeof(jobs) / sizeof(jobs[0]); i++) {
		if (strcmp(argv[1], jobs[i].name) == 0) {
			jobs[i].run();
			return 0;
		}
	}
	return 2;
}
