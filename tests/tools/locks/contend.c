/* Waits on each kind of pthread lock, and each kind of idle wait, a number of times that tells which it is. */
#include "contend.h"

#include <semaphore.h>

enum { FUTEX_WAIT = 0, FUTEX_WAKE = 1 };

pthread_mutex_t plain, timed, recursive, inheriting, robust, uncontended, retaken, retaken_inheriting, retaken_robust;
pthread_rwlock_t rwlock;
struct {
	char balance[64];
	pthread_mutex_t lock;
} account;
int home_made;

static pthread_cond_t condition;
static sem_t semaphore;
static pthread_barrier_t barrier;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static volatile int sleeper;

static struct timespec in_an_hour(void)
{
	return (struct timespec){ .tv_sec = time(NULL) + 3600 };
}

FRAME static void nothing(void *lock)
{
	(void)lock;
}

FRAME static void lock_mutex(void *mutex)
{
	pthread_mutex_lock(mutex);
}

FRAME static void release_mutex(void *mutex)
{
	pthread_mutex_unlock(mutex);
}

FRAME static void take_mutex(void *mutex)
{
	pthread_mutex_lock(mutex);
	pthread_mutex_unlock(mutex);
}

FRAME static void take_timed(void *mutex)
{
	struct timespec deadline = in_an_hour();
	pthread_mutex_timedlock(mutex, &deadline);
	pthread_mutex_unlock(mutex);
}

FRAME static void lock_reading(void *lock)
{
	pthread_rwlock_rdlock(lock);
}

FRAME static void lock_writing(void *lock)
{
	pthread_rwlock_wrlock(lock);
}

FRAME static void release_rwlock(void *lock)
{
	pthread_rwlock_unlock(lock);
}

FRAME static void take_reading(void *lock)
{
	pthread_rwlock_rdlock(lock);
	pthread_rwlock_unlock(lock);
}

FRAME static void take_writing(void *lock)
{
	pthread_rwlock_wrlock(lock);
	pthread_rwlock_unlock(lock);
}

FRAME static void await_condition(void *mutex)
{
	sleeper = own_tid();
	pthread_mutex_lock(mutex);
	pthread_cond_wait(&condition, mutex);
	pthread_mutex_unlock(mutex);
}

/* The waiter wakes, and sleeps again on the mutex. */
FRAME static void signal_and_hold(void *mutex)
{
	pthread_mutex_lock(mutex);
	pthread_cond_signal(&condition);
	while (futex_of(sleeper) - (uintptr_t)mutex >= sizeof(pthread_mutex_t))
		usleep(200);
	pthread_mutex_unlock(mutex);
}

FRAME static void post(void *unused)
{
	(void)unused;
	sem_post(&semaphore);
}

FRAME static void await_post(void *unused)
{
	(void)unused;
	sem_wait(&semaphore);
}

FRAME static void meet(void *unused)
{
	(void)unused;
	pthread_barrier_wait(&barrier);
}

static void *read_pipe(void *ends)
{
	receive_number(((int *)ends)[0]);
	return NULL;
}

static pthread_t joined;

FRAME static void start_thread_to_join(void *ends)
{
	pthread_create(&joined, NULL, read_pipe, ends);
}

FRAME static void end_thread(void *ends)
{
	send_number(((int *)ends)[1], 0);
}

FRAME static void join(void *unused)
{
	(void)unused;
	pthread_join(joined, NULL);
}

FRAME static void lock_home_made(void *word)
{
	*(int *)word = 2;
}

FRAME static void release_home_made(void *word)
{
	*(int *)word = 0;
	syscall(SYS_futex, word, FUTEX_WAKE, 1);
}

FRAME static void wait_for_home_made(void)
{
	syscall(SYS_futex, &home_made, FUTEX_WAIT, 2, NULL);
}

/* The first time, it is under a function that is known. */
FRAME static void take_home_made(void *word)
{
	pthread_once(&once, wait_for_home_made);
	if (*(volatile int *)word)
		wait_for_home_made();
}

static void init_mutex(pthread_mutex_t *mutex, int (*set)(pthread_mutexattr_t *, int), int value)
{
	pthread_mutexattr_t attributes;
	if (pthread_mutexattr_init(&attributes) || set(&attributes, value) || pthread_mutex_init(mutex, &attributes))
		abort();
}

static void contend_for_mutexes(void)
{
	init_mutex(&recursive, pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
	init_mutex(&inheriting, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
	init_mutex(&robust, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
	for (int i = 0; i < 100000; i++)
		take_mutex(&uncontended);
	holder("plain", 12, &plain, lock_mutex, release_mutex, take_mutex);
	holder("timed", 2, &timed, lock_mutex, release_mutex, take_timed);
	holder("recursive", 3, &recursive, lock_mutex, release_mutex, take_mutex);
	holder("inheriting", 4, &inheriting, lock_mutex, release_mutex, take_mutex);
	holder("robust", 5, &robust, lock_mutex, release_mutex, take_mutex);
	holder("account+0x40", 6, &account.lock, lock_mutex, release_mutex, take_mutex);

	char address[32];
	pthread_mutex_t *on_heap = calloc(1, sizeof(*on_heap));
	snprintf(address, sizeof(address), "%p", (void *)on_heap);
	holder(address, 7, on_heap, lock_mutex, release_mutex, take_mutex);
}

static void wait_idly(void)
{
	int ends[2];
	if (sem_init(&semaphore, 0, 0) || pthread_barrier_init(&barrier, NULL, 2) || pipe(ends))
		abort();
	init_mutex(&retaken_inheriting, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
	init_mutex(&retaken_robust, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
	holder("retaken", 4, &retaken, nothing, signal_and_hold, await_condition);
	holder("retaken_inheriting", 3, &retaken_inheriting, nothing, signal_and_hold, await_condition);
	holder("retaken_robust", 2, &retaken_robust, nothing, signal_and_hold, await_condition);
	holder("semaphore", 5, NULL, nothing, post, await_post);
	holder("barrier", 6, NULL, nothing, meet, meet);
	holder("join", 7, ends, start_thread_to_join, end_thread, join);
}

int main(void)
{
	contend_for_mutexes();
	holder("rwlock", 2, &rwlock, lock_writing, release_rwlock, take_reading);
	holder("rwlock", 3, &rwlock, lock_reading, release_rwlock, take_writing);
	holder("rwlock", 4, &rwlock, lock_writing, release_rwlock, take_writing);
	wait_idly();
	holder("home_made", 8, &home_made, lock_home_made, release_home_made, take_home_made);
}
