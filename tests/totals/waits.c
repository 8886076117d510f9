/*
 * Threads that wait in known ways: totals-waits SCENE NUMBER [SCENE NUMBER...]
 *
 * The scenes run one after another, and print what they measured as NAME VALUE. Times are in nanoseconds.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")
#define MS 1000000L

static long number;

static void require(bool has_worked, const char *what)
{
	if (!has_worked) {
		perror(what);
		exit(1);
	}
}

static long now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static FUNCTION void nap(long ms)
{
	nanosleep(&(struct timespec){ .tv_sec = ms / 1000, .tv_nsec = ms % 1000 * MS }, NULL);
	NO_TAIL_CALL();
}

static void read_own_file(pid_t tid, const char *name, char text[static 128])
{
	snprintf(text, 128, "/proc/self/task/%d/%s", tid, name);
	int fd = open(text, O_RDONLY);
	ssize_t size = read(fd, text, 127);
	require(size > 0, name);
	text[size] = '\0';
	close(fd);
}

/* The kernel names a thread's call only once that has left its CPU, so what follows is sure to end a wait. */
static void await_blocked(pid_t tid, long call, long first_argument)
{
	char wanted[64], text[128] = "";
	size_t length = snprintf(wanted, sizeof(wanted), "%ld 0x%lx ", call, first_argument);
	while (strncmp(text, wanted, first_argument ? length : length - strlen("0x0 ")) != 0) {
		usleep(100);
		read_own_file(tid, "syscall", text);
	}
}

struct role {
	const char *name;
	void (*play)(void);
	pthread_t thread;
	atomic_int tid;
};

static struct role other;

static void *play_role(void *unused)
{
	prctl(PR_SET_NAME, other.name);
	other.tid = gettid();
	other.play();
	return unused;
}

static void start_other(const char *name, void (*play)(void))
{
	other = (struct role){ .name = name, .play = play };
	require(pthread_create(&other.thread, NULL, play_role, NULL) == 0, "pthread_create");
	while (!other.tid)
		usleep(100);
}

static FUNCTION void take_byte(int fd)
{
	char byte;
	require(read(fd, &byte, 1) == 1, "read");
}

static FUNCTION void give_byte(int fd, pid_t reader, int its_fd)
{
	await_blocked(reader, SYS_read, its_fd);
	require(write(fd, "", 1) == 1, "write");
}

static int there[2], back[2];

static FUNCTION void pong(void)
{
	for (long i = 0; i < number; i++) {
		take_byte(there[0]);
		give_byte(back[1], getpid(), back[0]);
	}
}

/* Each of two threads wakes the other NUMBER times. */
static FUNCTION void ping(void)
{
	require(pipe(there) == 0 && pipe(back) == 0, "pipe");
	start_other("pong", pong);
	for (long i = 0; i < number; i++) {
		give_byte(there[1], other.tid, there[0]);
		take_byte(back[0]);
	}
	pthread_join(other.thread, NULL);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_item = PTHREAD_COND_INITIALIZER;
static atomic_long items_wanted;

static FUNCTION void consume(void)
{
	pthread_mutex_lock(&lock);
	while (items_wanted++ < 3 * number)
		pthread_cond_wait(&has_item, &lock);
	pthread_mutex_unlock(&lock);
}

static FUNCTION void produce(long item)
{
	while (items_wanted <= item)
		usleep(100);
	await_blocked(other.tid, SYS_futex, 0);
	pthread_cond_signal(&has_item);
	NO_TAIL_CALL();
}

static FUNCTION void produce_one(long first)
{
	produce(first);
	NO_TAIL_CALL();
}

static FUNCTION void produce_two(long first)
{
	produce(first);
	produce(first + 1);
	NO_TAIL_CALL();
}

/* One wait is ended NUMBER times from one place, and twice as often from another. */
static FUNCTION void condition(void)
{
	start_other("consumer", consume);
	for (long i = 0; i < number; i++) {
		produce_one(3 * i);
		produce_two(3 * i + 1);
	}
	pthread_join(other.thread, NULL);
}

static atomic_bool is_over;

static FUNCTION void spin(void)
{
	while (!is_over)
		;
}

/* Returns the CPUs that the thread had. */
static cpu_set_t share_cpu_with_spinner(void)
{
	cpu_set_t all, one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	require(sched_getaffinity(0, sizeof(all), &all) == 0 && sched_setaffinity(0, sizeof(one), &one) == 0,
		"affinity");
	is_over = false;
	start_other("spinner", spin);
	return all;
}

static void end_spinner(cpu_set_t all)
{
	is_over = true;
	pthread_join(other.thread, NULL);
	require(sched_setaffinity(0, sizeof(all), &all) == 0, "affinity");
}

static long sleeps_so_far(void)
{
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

/* The timer interrupts the spinner. A nap whose time is up before it starts does not block, and is not counted. */
static FUNCTION void timer(void)
{
	cpu_set_t all = share_cpu_with_spinner();
	long before = sleeps_so_far();
	for (long i = 0; i < number; i++)
		nap(2);
	printf("naps %ld\n", sleeps_so_far() - before);
	end_spinner(all);
}

/* Prints the thread's time on a CPU and its time in the queue for one, by the kernel's count, between two times. */
static void print_schedstat(const char *name)
{
	char text[128], *rest;
	long before = now();
	/* This brings the time on the CPU up to date. */
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &(struct timespec){ 0 });
	read_own_file(gettid(), "schedstat", text);
	long after = now(), running = strtol(text, &rest, 10);
	printf("%1$s_before %2$ld\n%1$s_after %3$ld\n%1$s_running %4$ld\n%1$s_runnable %5$ld\n", name, before, after,
	       running, strtol(rest, NULL, 10));
}

/* NUMBER times it sleeps for 10 ms, and then competes for its CPU for as long. */
static FUNCTION void compete(void)
{
	cpu_set_t all = share_cpu_with_spinner();
	print_schedstat("start");
	for (long i = 0; i < number; i++) {
		nap(10);
		for (long end = now() + 10 * MS; now() < end;)
			;
	}
	print_schedstat("end");
	end_spinner(all);
}

static FUNCTION void receive(void)
{
	for (long i = 0; i < number; i++)
		take_byte(there[0]);
}

/* The kernel delivers each of NUMBER datagrams in a softirq, as a rule on top of the sender's stack. */
static FUNCTION void datagrams(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	there[0] = socket(AF_INET, SOCK_DGRAM, 0);
	there[1] = socket(AF_INET, SOCK_DGRAM, 0);
	require(bind(there[0], (struct sockaddr *)&address, size) == 0 &&
			getsockname(there[0], (struct sockaddr *)&address, &size) == 0 &&
			connect(there[1], (struct sockaddr *)&address, size) == 0,
		"socket");
	start_other("receiver", receive);
	for (long i = 0; i < number; i++)
		give_byte(there[1], other.tid, there[0]);
	pthread_join(other.thread, NULL);
}

static FUNCTION void be_patient(void)
{
	long start = now();
	take_byte(there[0]);
	printf("patience %ld\n", now() - start);
}

/* One wait of NUMBER milliseconds. */
static FUNCTION void release_late(void)
{
	require(pipe(there) == 0, "pipe");
	start_other("patient", be_patient);
	await_blocked(other.tid, SYS_read, there[0]);
	long start = now();
	nap(number);
	printf("delay %ld\n", now() - start);
	give_byte(there[1], other.tid, there[0]);
	pthread_join(other.thread, NULL);
}

static FUNCTION void stuck(void)
{
	pthread_mutex_lock(&lock);
	NO_TAIL_CALL();
}

/* Leaves a thread that waits for ever, and prints when it was known to. */
static FUNCTION void deadlock(void)
{
	pthread_mutex_lock(&lock);
	start_other("stuck", stuck);
	await_blocked(other.tid, SYS_futex, (long)&lock);
	printf("stuck_since %ld\n", now());
	nap(number);
	printf("stuck_until %ld\n", now());
}

/* Reads NUMBER bytes of input, and says so before each. */
static FUNCTION void input(void)
{
	for (long i = 0; i < number; i++) {
		printf("reading %d\n", getpid());
		take_byte(STDIN_FILENO);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		{ "ping", ping },	  { "condition", condition }, { "timer", timer },
		{ "compete", compete },	  { "datagrams", datagrams }, { "late", release_late },
		{ "deadlock", deadlock }, { "input", input },
	};
	setlinebuf(stdout);
	for (int i = 1; i + 1 < argc; i += 2) {
		size_t scene = 0;
		while (strcmp(scenes[scene].name, argv[i]) != 0)
			require(++scene < sizeof(scenes) / sizeof(scenes[0]), "no such scene");
		number = atol(argv[i + 1]);
		scenes[scene].play();
	}
	return 0;
}
