/*
 * Makes one thread wait for another an exact number of times. They talk through pipes, which use no futex, and the
 * holder lets go only once the kernel says that the waiter sleeps.
 */
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* It keeps its name and its frame. */
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

static inline int64_t now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static inline int own_tid(void)
{
	return (int)syscall(SYS_gettid);
}

static inline void send_number(int fd, int64_t number)
{
	if (write(fd, &number, sizeof(number)) != sizeof(number))
		abort();
}

static inline int64_t receive_number(int fd)
{
	int64_t number;
	if (read(fd, &number, sizeof(number)) != sizeof(number))
		abort();
	return number;
}

/* The futex that the thread sleeps on, or 0. */
static inline uintptr_t futex_of(int tid)
{
	char text[64] = "";
	char *rest;
	snprintf(text, sizeof(text), "/proc/self/task/%d/syscall", tid);
	int fd = open(text, O_RDONLY);
	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
		abort();
	close(fd);
	return strtol(text, &rest, 10) == SYS_futex ? strtoull(rest, NULL, 16) : 0;
}

static inline void await_sleep(int tid)
{
	while (!futex_of(tid))
		usleep(200);
}

struct contest {
	int rounds;
	void *lock;
	void (*take)(void *lock); /* It also gives the lock back. */
	int go[2];
	int done[2];
};

FRAME static void *waiter(void *argument)
{
	/* A copy, since the holder does not wait for this thread to end. */
	const struct contest own = *(struct contest *)argument, *contest = &own;
	send_number(contest->done[1], own_tid());
	for (int i = 0; i < contest->rounds; i++) {
		receive_number(contest->go[0]);
		int64_t start = now();
		contest->take(contest->lock);
		send_number(contest->done[1], now() - start);
	}
	return NULL;
}

/* Prints the name, the number of waits, and the least and the most that they can have taken. */
FRAME __attribute__((unused)) static void holder(const char *name, int rounds, void *lock, void (*hold)(void *),
						 void (*release)(void *), void (*take)(void *))
{
	struct contest contest = { rounds, lock, take, { 0, 0 }, { 0, 0 } };
	pthread_t thread;
	if (pipe(contest.go) || pipe(contest.done) || pthread_create(&thread, NULL, waiter, &contest))
		abort();
	int tid = (int)receive_number(contest.done[0]);
	int64_t least = 0, most = 0;
	for (int i = 0; i < rounds; i++) {
		hold(lock);
		send_number(contest.go[1], 0);
		await_sleep(tid);
		int64_t start = now();
		usleep(1000);
		least += now() - start;
		release(lock);
		most += receive_number(contest.done[0]);
	}
	pthread_detach(thread);
	printf("%s %d %lld %lld\n", name, rounds, (long long)least, (long long)most);
}
