/*
 * New stacks can come faster than they are interned, and the reader stands still whenever a large table grows or its
 * lock is held by a thread that has lost its CPU. Copying is much cheaper, and has a lock of its own.
 */
#include "stack/spool.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/buf.h"
#include "base/helper_thread.h"

enum { BATCH_SIZE = 256 << 10, LARGEST_BACKLOG = 256 << 20, STOP_COPYING = -ENOBUFS };

struct spool {
	struct stack_maps *maps;
	pthread_mutex_t lock; /* For the next three. */
	struct ring_buffer *ring;
	struct buf waiting; /* Each record's size in a word, and then the record, padded to a word. */
	size_t limit;

	struct buf batch; /* The reader's. */
	size_t batch_read;

	bool has_thread;
	pthread_t thread;
	int stop_fd;
	int wake_fd;
};

static int copy_record(void *context, void *data, size_t size)
{
	struct spool *spool = context;
	buf_add(&spool->waiting, &size, sizeof(size));
	buf_add(&spool->waiting, data, size);
	buf_repeat(&spool->waiting, '\0', align_up(size, sizeof(size)) - size);
	return spool->waiting.size < spool->limit ? 0 : STOP_COPYING;
}

/* With the lock held. */
static void fill(struct spool *spool, size_t limit)
{
	if (spool->waiting.size >= limit)
		return;
	spool->limit = limit;
	(void)ring_buffer__consume(spool->ring); /* Its only error is STOP_COPYING. */
	/* Afterwards, or a wakeup for records that are taken already would be the last. poll() sees any since. */
	__atomic_store_n(&spool->maps->shared->reader_woken, false, __ATOMIC_SEQ_CST);
}

struct error *spool_new(struct stack_maps *maps, struct spool **out)
{
	struct spool *spool = *out = NEW(struct spool);
	*spool = (struct spool){ .maps = maps, .lock = PTHREAD_MUTEX_INITIALIZER, .stop_fd = -1 };
	spool->ring = ring_buffer__new(maps->fds[MAP_RING], copy_record, spool, NULL);
	return spool->ring ? NULL : error_errno(errno, "cannot map the ring buffer for stacks");
}

void spool_free(struct spool *spool)
{
	if (!spool)
		return;
	if (spool->has_thread) {
		eventfd_write(spool->stop_fd, 1);
		pthread_join(spool->thread, NULL);
	}
	close_at_scope_end(&spool->stop_fd);
	ring_buffer__free(spool->ring);
	buf_deinit(&spool->waiting);
	buf_deinit(&spool->batch);
	free(spool);
}

static void *absorb(void *argument)
{
	struct spool *spool = argument;
	struct pollfd fds[] = { { .fd = spool->stop_fd, .events = POLLIN },
				{ .fd = spool->maps->fds[MAP_RING], .events = POLLIN } };
	helper_thread_be_urgent();
	while (poll(fds, ARRAY_LEN(fds), -1) < 0 || !fds[0].revents) {
		pthread_mutex_lock(&spool->lock);
		fill(spool, LARGEST_BACKLOG);
		pthread_mutex_unlock(&spool->lock);
		eventfd_write(spool->wake_fd, 1);
		/* In a flood the ring is readable all the time. This waits a millisecond, unless it is time to stop. */
		poll(fds, 1, 1);
	}
	return NULL;
}

struct error *spool_absorb_floods(struct spool *spool, int wake_fd)
{
	spool->wake_fd = wake_fd;
	spool->stop_fd = eventfd(0, EFD_CLOEXEC);
	int code = spool->stop_fd < 0 ? errno : helper_thread_start(absorb, spool, &spool->thread);
	spool->has_thread = !code;
	return code ? error_errno(code, "cannot start the thread that receives stacks") : NULL;
}

static void take_batch(struct spool *spool)
{
	if (spool->batch.capacity > 4 * BATCH_SIZE)
		buf_deinit(&spool->batch);
	struct buf emptied = spool->batch;
	emptied.size = spool->batch_read = 0;
	pthread_mutex_lock(&spool->lock);
	fill(spool, BATCH_SIZE);
	spool->batch = spool->waiting;
	spool->waiting = emptied;
	pthread_mutex_unlock(&spool->lock);
}

const void *spool_next(struct spool *spool, size_t *size)
{
	if (spool->batch_read == spool->batch.size)
		take_batch(spool);
	if (!spool->batch.size)
		return NULL;
	const char *at = spool->batch.data + spool->batch_read;
	memcpy(size, at, sizeof(*size));
	spool->batch_read += sizeof(*size) + align_up(*size, sizeof(*size));
	return at + sizeof(*size);
}
