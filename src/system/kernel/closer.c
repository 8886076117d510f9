#include "system/kernel/closer.h"

#include <pthread.h>
#include <signal.h>

#include "base/clock.h"
#include "base/vec.h"
#include "system/kernel/unkilled.h"

enum { THREADS_MAX = 128, THREAD_STACK_SIZE = 256 << 10 };

#define PROGRESS_PERIOD_NS (500 * NS_PER_MS)

struct closer {
	pthread_mutex_t lock;
	pthread_cond_t work_arrived;
	pthread_cond_t all_closed;
	VEC(int) waiting;
	VEC(pthread_t) threads;
	size_t added;
	size_t closed;
	bool is_finished;
};

struct closer *closer_new(void)
{
	struct closer *closer = NEW(struct closer);
	pthread_mutex_init(&closer->lock, NULL);
	pthread_cond_init(&closer->work_arrived, NULL);
	pthread_cond_init(&closer->all_closed, NULL);
	return closer;
}

static int close_one(void *fd)
{
	return close(*(const int *)fd);
}

/* Called with the lock held. */
static void close_next(struct closer *closer)
{
	int fd = closer->waiting.items[--closer->waiting.count];
	pthread_mutex_unlock(&closer->lock);
	call_unkilled(close_one, &fd);
	pthread_mutex_lock(&closer->lock);
	if (++closer->closed == closer->added)
		pthread_cond_signal(&closer->all_closed);
}

static void *close_until_finished(void *data)
{
	struct closer *closer = data;
	pthread_mutex_lock(&closer->lock);
	while (!closer->is_finished) {
		if (closer->waiting.count)
			close_next(closer);
		else
			pthread_cond_wait(&closer->work_arrived, &closer->lock);
	}
	pthread_mutex_unlock(&closer->lock);
	return NULL;
}

static void add_thread(struct closer *closer)
{
	/* Signals are for the main thread. */
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	pthread_t thread;
	if (pthread_create(&thread, &attributes, close_until_finished, closer) == 0)
		VEC_PUSH(&closer->threads, thread);
	pthread_attr_destroy(&attributes);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void closer_add(struct closer *closer, int fd)
{
	pthread_mutex_lock(&closer->lock);
	VEC_PUSH(&closer->waiting, fd);
	closer->added++;
	if (closer->threads.count < MIN(closer->added - closer->closed, THREADS_MAX))
		add_thread(closer);
	if (closer->threads.count)
		pthread_cond_signal(&closer->work_arrived);
	else
		close_next(closer);
	pthread_mutex_unlock(&closer->lock);
}

/* Called with the lock held. */
static void wait_for_all(struct closer *closer, struct notices *notices)
{
	bool has_shown_progress = false;
	while (closer->closed < closer->added) {
		uint64_t until = clock_ns(CLOCK_REALTIME) + PROGRESS_PERIOD_NS;
		struct timespec deadline = { .tv_sec = until / NS_PER_SECOND, .tv_nsec = until % NS_PER_SECOND };
		if (pthread_cond_timedwait(&closer->all_closed, &closer->lock, &deadline) != 0) {
			notice(notices, NOTICE_PROGRESS, "removing probes: %zu of %zu", closer->closed, closer->added);
			has_shown_progress = true;
		}
	}
	if (has_shown_progress)
		notice(notices, NOTICE_PROGRESS, "%s", "");
}

void closer_finish(struct closer *closer, struct notices *notices)
{
	if (!closer)
		return;
	pthread_mutex_lock(&closer->lock);
	wait_for_all(closer, notices);
	closer->is_finished = true;
	pthread_cond_broadcast(&closer->work_arrived);
	pthread_mutex_unlock(&closer->lock);

	VEC_FOR (thread, &closer->threads)
		pthread_join(*thread, NULL);
	pthread_cond_destroy(&closer->all_closed);
	pthread_cond_destroy(&closer->work_arrived);
	pthread_mutex_destroy(&closer->lock);
	vec_deinit(&closer->threads);
	vec_deinit(&closer->waiting);
	free(closer);
}
