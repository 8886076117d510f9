#include "profile/format/pipeline.h"

#include <pthread.h>

enum {
	BLOCKS_BEFORE_THREAD = 4, /* A small job is done before a thread would be of use. */
	SPARE_BLOCKS = 2,	  /* Produced, and left for the caller to prepare if it runs out of work. */
	MOST_BYTES_AHEAD = 8 << 20,
	LARGEST_KEPT_BUFFER = 1 << 20,
};

struct pipeline {
	const struct pipeline_stages *stages;
	void *state;
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock; /* Guards all that follows. */
	pthread_cond_t has_room;
	pthread_cond_t has_block;
	size_t sizes[PIPELINE_SLOTS];
	bool is_ready[PIPELINE_SLOTS];
	size_t bytes_ahead;
	size_t produced; /* These three count blocks, and only grow. */
	size_t prepared; /* Or being so. */
	size_t consumed;
	bool has_last;
	bool is_stopped;
};

static bool has_room(const struct pipeline *pipeline, size_t blocks)
{
	return pipeline->produced - pipeline->consumed + blocks <= PIPELINE_SLOTS &&
	       pipeline->bytes_ahead < MOST_BYTES_AHEAD && !pipeline->has_last;
}

/* This and the next two are called with the lock, and let go of it while they work. */
static void produce(struct pipeline *pipeline)
{
	size_t slot = pipeline->produced % PIPELINE_SLOTS;
	pthread_mutex_unlock(&pipeline->lock);
	size_t size = pipeline->stages->produce(pipeline->state, slot);
	pthread_mutex_lock(&pipeline->lock);
	pipeline->produced++;
	pipeline->sizes[slot] = size;
	pipeline->bytes_ahead += size;
	pipeline->has_last = !size;
	pthread_cond_signal(&pipeline->has_block);
}

static void prepare(struct pipeline *pipeline)
{
	size_t slot = pipeline->prepared++ % PIPELINE_SLOTS;
	pthread_mutex_unlock(&pipeline->lock);
	pipeline->stages->prepare(pipeline->state, slot);
	pthread_mutex_lock(&pipeline->lock);
	pipeline->is_ready[slot] = true;
	pthread_cond_signal(&pipeline->has_block);
}

static struct error *consume(struct pipeline *pipeline)
{
	size_t slot = pipeline->consumed % PIPELINE_SLOTS;
	pthread_mutex_unlock(&pipeline->lock);
	struct error *error = pipeline->stages->consume(pipeline->state, slot);
	pthread_mutex_lock(&pipeline->lock);
	pipeline->consumed++;
	pipeline->is_ready[slot] = false;
	pipeline->bytes_ahead -= pipeline->sizes[slot];
	pipeline->is_stopped = error || !pipeline->sizes[slot];
	/* Waking a thread costs a good part of a block's time, so it sleeps until there is room for several. */
	if (pipeline->is_stopped || has_room(pipeline, PIPELINE_SLOTS / 4))
		pthread_cond_signal(&pipeline->has_room);
	return error;
}

static void *work_ahead(void *argument)
{
	struct pipeline *pipeline = argument;
	pthread_mutex_lock(&pipeline->lock);
	while (!pipeline->is_stopped) {
		size_t unprepared = pipeline->produced - pipeline->prepared;
		if (unprepared <= SPARE_BLOCKS && has_room(pipeline, 1))
			produce(pipeline);
		else if (unprepared)
			prepare(pipeline);
		else
			pthread_cond_wait(&pipeline->has_room, &pipeline->lock);
	}
	pthread_mutex_unlock(&pipeline->lock);
	return NULL;
}

static struct error *finish_block(struct pipeline *pipeline)
{
	if (pipeline->consumed == BLOCKS_BEFORE_THREAD)
		pipeline->has_thread = pthread_create(&pipeline->thread, NULL, work_ahead, pipeline) == 0;
	while (!pipeline->is_ready[pipeline->consumed % PIPELINE_SLOTS]) {
		if (pipeline->prepared < pipeline->produced)
			prepare(pipeline);
		else if (pipeline->has_thread)
			pthread_cond_wait(&pipeline->has_block, &pipeline->lock);
		else
			produce(pipeline);
	}
	return consume(pipeline);
}

struct error *pipeline_run(const struct pipeline_stages *stages, void *state)
{
	struct pipeline pipeline = { .stages = stages,
				     .state = state,
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .has_room = PTHREAD_COND_INITIALIZER,
				     .has_block = PTHREAD_COND_INITIALIZER };
	struct error *error = NULL;
	pthread_mutex_lock(&pipeline.lock);
	while (!pipeline.is_stopped)
		error = finish_block(&pipeline);
	pthread_mutex_unlock(&pipeline.lock);
	if (pipeline.has_thread)
		pthread_join(pipeline.thread, NULL);
	pthread_cond_destroy(&pipeline.has_block);
	pthread_cond_destroy(&pipeline.has_room);
	pthread_mutex_destroy(&pipeline.lock);
	return error;
}

void pipeline_empty_buffer(struct buf *buf)
{
	if (buf->capacity > LARGEST_KEPT_BUFFER)
		buf_deinit(buf);
	buf_resize(buf, 0);
}
