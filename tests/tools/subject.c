/* Does one known thing for each ready-made tool, chosen by its first argument. Loops are volatile, so that none is
 * unrolled. */
#include <arpa/inet.h>
#include <dowse/probe.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define FRAME __attribute__((noinline, optnone))
#else
#define FRAME __attribute__((noipa))
#endif
#define CHECK(condition) ((condition) ? (void)0 : exit(__LINE__))

enum { MS = 1000000 };

static void *volatile kept;
static jmp_buf escape;

static FRAME void work_nap(long ms)
{
	nanosleep(&(struct timespec){ .tv_nsec = ms * MS }, NULL);
}

static FRAME int work_leaf(int n)
{
	return n + 1;
}

static FRAME int work_recursive(int n)
{
	work_nap(2);
	return n ? work_leaf(work_recursive(n - 1)) : 0;
}

static FRAME void work_abandoned(void)
{
	longjmp(escape, 1);
}

static FRAME void work_all(void)
{
	CHECK(work_recursive(2) == 2);
	if (!setjmp(escape))
		work_abandoned();
}

static void calls(void)
{
	work_all();
	work_leaf(0);
}

static FRAME void retry_all(void)
{
	for (volatile int i = 0; i < 2; i++) {
		if (!setjmp(escape))
			work_abandoned();
	}
	work_nap(2);
}

static FRAME void retry_once(bool is_abandoned)
{
	if (is_abandoned)
		work_abandoned();
	work_nap(2);
}

static FRAME void retry_deeper(void)
{
	retry_once(false);
}

static void retries(void)
{
	retry_all();
	if (!setjmp(escape))
		retry_once(true);
	retry_deeper();
}

static void *answer(void *unused)
{
	for (int request = 1; request <= 3; request++)
		DOWSE_PROBE(subject, done, request);
	return unused;
}

static void requests(void)
{
	for (int request = 1; request <= 4; request++)
		DOWSE_PROBE(subject, start, request);
	work_nap(5);
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, answer, NULL) == 0);
	pthread_join(thread, NULL);
	DOWSE_PROBE(subject, done, 4);
}

static void use_socket(int file)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	int client = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0);
	CHECK(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
	CHECK(connect(client, (struct sockaddr *)&address, size) == 0);
	int server = accept(listener, NULL, NULL);

	char bytes[12];
	CHECK(send(client, "hello", 5, 0) == 5);
	CHECK(sendfile(client, file, &(off_t){ 0 }, 7) == 7);
	CHECK(recv(server, bytes, sizeof(bytes), MSG_WAITALL) == sizeof(bytes));
	fprintf(stderr, "%d\n", ntohs(address.sin_port));
}

static void io(void)
{
	char block[1000] = { 0 };
	int file = open("data", O_RDWR | O_CREAT, 0600);
	for (volatile int i = 0; i < 5; i++)
		CHECK(write(file, block, sizeof(block)) == sizeof(block));
	CHECK(fsync(file) == 0);
	CHECK(pread(file, block, sizeof(block), 4900) == 100);
	CHECK(pread(file, block, sizeof(block), -1) == -1);
	use_socket(file);
}

static long clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000L * MS + now.tv_nsec;
}

/* What the kernel has counted. */
struct usage {
	long us, sleeps, preemptions;
};

static struct usage usage_of(int who, clockid_t clock)
{
	struct rusage usage;
	getrusage(who, &usage);
	return (struct usage){ .us = clock_ns(clock) / 1000, .sleeps = usage.ru_nvcsw, .preemptions = usage.ru_nivcsw };
}

/* After a stall, a nap can be over before the thread has left the CPU. That one does not count. */
static FRAME void nap_often(void)
{
	for (volatile int naps = 0; naps < 4;) {
		long before = usage_of(RUSAGE_THREAD, CLOCK_THREAD_CPUTIME_ID).sleeps;
		work_nap(10);
		naps += usage_of(RUSAGE_THREAD, CLOCK_THREAD_CPUTIME_ID).sleeps > before;
	}
}

static void *worker(void *tid)
{
	*(pid_t *)tid = gettid();
	pthread_setname_np(pthread_self(), "worker");
	nap_often();
	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < 300L * MS)
		continue;
	struct usage own = usage_of(RUSAGE_THREAD, CLOCK_THREAD_CPUTIME_ID);
	fprintf(stderr, "%d\n%ld %ld %ld\n", gettid(), own.us, own.sleeps, own.preemptions);
	return NULL;
}

/* Reports the worker's id, and its usage just before its end and just after. */
static void tasks(void)
{
	pthread_t thread;
	pid_t tid = 0;
	CHECK(pthread_create(&thread, NULL, worker, &tid) == 0);
	pthread_join(thread, NULL);
	/* A thread can be joined while it still has some of its exit to run. */
	while (tgkill(getpid(), tid, 0) == 0)
		work_nap(1);
	struct usage own = usage_of(RUSAGE_THREAD, CLOCK_THREAD_CPUTIME_ID);
	struct usage all = usage_of(RUSAGE_SELF, CLOCK_PROCESS_CPUTIME_ID);
	fprintf(stderr, "%ld %ld %ld\n", all.us - own.us, all.sleeps - own.sleeps, all.preemptions - own.preemptions);
}

static FRAME void ignore(int number)
{
	(void)number;
}

static FRAME void crash(void)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(SIGUSR1, ignore);
	raise(SIGUSR1);
	*(volatile int *)kept = 1;
}

static FRAME void terminate(void)
{
	raise(SIGTERM);
}

static void forever(void)
{
	puts("ready");
	fflush(stdout);
	for (;;)
		work_nap(1);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} jobs[] = {
		{ "calls", calls }, { "requests", requests },	{ "io", io },		{ "tasks", tasks },
		{ "crash", crash }, { "terminate", terminate }, { "forever", forever }, { "retries", retries },
	};
	for (size_t i = 0; argc > 1 && i < sizeof(jobs) / sizeof(jobs[0]); i++) {
		if (strcmp(argv[1], jobs[i].name) == 0) {
			jobs[i].run();
			return 0;
		}
	}
	return 3;
}
