/*
 * deadlock COUNT [inheriting]: that many threads each hold one mutex and want the next. A bystander wants the first,
 * and another wants one whose holder reads the standard input. A third wants one whose holder has exited. When they all
 * sleep, it prints their ids.
 */
#include "contend.h"

pthread_mutex_t forks[8], busy, abandoned;
static int count;
static int ids[2], go[2];

static int start(void *(*function)(void *), void *argument, pthread_t *thread)
{
	if (pthread_create(thread, NULL, function, argument))
		abort();
	return (int)receive_number(ids[0]);
}

FRAME static void *philosopher(void *argument)
{
	pthread_mutex_t *own = argument;
	pthread_mutex_lock(own);
	send_number(ids[1], own_tid());
	receive_number(go[0]);
	send_number(ids[1], own_tid());
	pthread_mutex_lock(&forks[(own - forks + 1) % count]);
	return NULL;
}

FRAME static void *bystander(void *mutex)
{
	send_number(ids[1], own_tid());
	pthread_mutex_lock(mutex);
	printf("got it\n");
	fflush(stdout);
	return NULL;
}

FRAME static void *deserter(void *mutex)
{
	pthread_mutex_lock(mutex);
	send_number(ids[1], own_tid());
	return NULL;
}

FRAME static void hold_until_told(void)
{
	if (getchar() == EOF)
		pause();
	pthread_mutex_unlock(&busy);
}

int main(int argc, char **argv)
{
	count = atoi(argv[1]);
	pthread_t thread;
	pthread_mutexattr_t attributes;
	if (pipe(ids) || pipe(go) || pthread_mutexattr_init(&attributes) ||
	    pthread_mutexattr_setprotocol(&attributes, argc > 2 ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE))
		abort();
	for (int i = 0; i < count; i++) {
		pthread_mutex_init(&forks[i], &attributes);
		printf("%d ", start(philosopher, &forks[i], &thread));
	}
	for (int i = 0; i < count; i++) {
		send_number(go[1], 0);
		await_sleep((int)receive_number(ids[0]));
	}
	printf("%d ", start(deserter, &abandoned, &thread));
	while (pthread_tryjoin_np(thread, NULL))
		usleep(200);
	pthread_mutex_lock(&busy);
	pthread_mutex_t *wanted[] = { &forks[0], &busy, &abandoned };
	for (int i = 0; i < 3; i++) {
		int tid = start(bystander, wanted[i], &thread);
		await_sleep(tid);
		printf("%d ", tid);
	}
	printf("%d\n", getpid());
	fflush(stdout);
	hold_until_told();
	pause();
}
