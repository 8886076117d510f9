/*
 * Four threads queue for a mutex during one long hold, and then wake each other. It prints how long they all had to
 * wait for that hold, and how long the rest took.
 */
#include "contend.h"

enum { THREADS = 4 };

pthread_mutex_t queue;
static int ids[2];

FRAME static void *pass_through(void *unused)
{
	send_number(ids[1], own_tid());
	pthread_mutex_lock(&queue);
	pthread_mutex_unlock(&queue);
	return unused;
}

FRAME static int64_t hold_long(void)
{
	usleep(200000);
	int64_t end = now();
	pthread_mutex_unlock(&queue);
	return end;
}

int main(void)
{
	pthread_t threads[THREADS];
	if (pipe(ids))
		abort();
	pthread_mutex_lock(&queue);
	for (int i = 0; i < THREADS; i++) {
		pthread_create(&threads[i], NULL, pass_through, NULL);
		await_sleep((int)receive_number(ids[0]));
	}
	int64_t start = now(), end = hold_long();
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	printf("%lld %lld\n", (long long)(end - start), (long long)(now() - end));
}
