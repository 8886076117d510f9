#include "profile/format/tree_builder.h"

#include <pthread.h>

/* An input that fits in one batch never starts the thread. */
enum { BATCH_FRAMES = 32 * 1024, BATCHES = 4 };

struct batch {
	struct index_list frames; /* Of each stack in turn, root first. */
	VEC(uint32_t) ends;
	VEC(struct profile_sample) samples;
};

struct tree_builder {
	struct import *import;
	struct batch filling;

	pthread_t thread;
	bool has_thread;
	pthread_mutex_t lock; /* Guards all that follows. */
	pthread_cond_t changed;
	struct batch queue[BATCHES];
	size_t queued; /* Both only grow. */
	size_t inserted;
	bool is_closed;
	struct error *error;
};

struct tree_builder *tree_builder_new(struct import *import)
{
	struct tree_builder *builder = NEW(struct tree_builder);
	builder->import = import;
	pthread_mutex_init(&builder->lock, NULL);
	pthread_cond_init(&builder->changed, NULL);
	return builder;
}

static struct error *insert_batch(struct import *import, struct batch *batch)
{
	for (size_t first = 0; first < batch->samples.count; first += PROFILE_WALKS) {
		struct profile_walk walks[PROFILE_WALKS];
		size_t count = MIN(batch->samples.count - first, PROFILE_WALKS);
		for (size_t i = 0; i < count; i++) {
			const uint32_t *end = &batch->ends.items[first + i];
			walks[i] = (struct profile_walk){ .next = batch->frames.items + (first + i ? end[-1] : 0),
							  .end = batch->frames.items + *end };
		}
		profile_walk(import->profile, walks, count);
		for (size_t i = 0; i < count; i++)
			import_add(import, walks[i].node, batch->samples.items[first + i]);
	}
	batch->frames.count = batch->ends.count = batch->samples.count = 0;
	return import_check_nodes(import->profile);
}

static void *insert_queued(void *argument)
{
	struct tree_builder *builder = argument;
	pthread_mutex_lock(&builder->lock);
	while (!builder->error && !(builder->is_closed && builder->inserted == builder->queued)) {
		if (builder->inserted == builder->queued) {
			pthread_cond_wait(&builder->changed, &builder->lock);
			continue;
		}
		struct batch *batch = &builder->queue[builder->inserted % BATCHES];
		pthread_mutex_unlock(&builder->lock);
		struct error *error = insert_batch(builder->import, batch);
		pthread_mutex_lock(&builder->lock);
		builder->error = error;
		builder->inserted++;
		pthread_cond_signal(&builder->changed);
	}
	pthread_mutex_unlock(&builder->lock);
	return NULL;
}

static void stop_thread(struct tree_builder *builder)
{
	if (!builder->has_thread)
		return;
	pthread_mutex_lock(&builder->lock);
	builder->is_closed = true;
	pthread_cond_signal(&builder->changed);
	pthread_mutex_unlock(&builder->lock);
	pthread_join(builder->thread, NULL);
	builder->has_thread = false;
}

static struct error *hand_over(struct tree_builder *builder)
{
	if (!builder->has_thread)
		builder->has_thread = pthread_create(&builder->thread, NULL, insert_queued, builder) == 0;
	if (!builder->has_thread)
		return insert_batch(builder->import, &builder->filling);

	pthread_mutex_lock(&builder->lock);
	while (!builder->error && builder->queued - builder->inserted == BATCHES)
		pthread_cond_wait(&builder->changed, &builder->lock);
	bool failed = builder->error;
	if (!failed) {
		struct batch *slot = &builder->queue[builder->queued++ % BATCHES];
		struct batch emptied = *slot;
		*slot = builder->filling;
		builder->filling = emptied;
		pthread_cond_signal(&builder->changed);
	}
	pthread_mutex_unlock(&builder->lock);
	return failed ? tree_builder_finish(builder) : NULL;
}

struct error *tree_builder_add(struct tree_builder *builder, struct profile_sample sample)
{
	struct index_list *stack = &builder->import->stack;
	struct batch *batch = &builder->filling;
	/* profile_add() would make this frame itself, on the wrong thread. */
	if (!stack->count)
		VEC_PUSH(stack, profile_frame(builder->import->profile, &(struct frame){ .name = PROFILE_NO_STACK }));
	VEC_RESERVE(&batch->frames, batch->frames.count + stack->count);
	uint32_t *frames = batch->frames.items + batch->frames.count;
	batch->frames.count += stack->count;
	while (stack->count)
		*frames++ = stack->items[--stack->count];
	VEC_PUSH(&batch->ends, batch->frames.count);
	VEC_PUSH(&batch->samples, sample);
	return batch->frames.count < BATCH_FRAMES ? NULL : hand_over(builder);
}

struct error *tree_builder_finish(struct tree_builder *builder)
{
	stop_thread(builder);
	return builder->error ? TAKE(builder->error) : insert_batch(builder->import, &builder->filling);
}

static void batch_deinit(struct batch *batch)
{
	vec_deinit(&batch->frames);
	vec_deinit(&batch->ends);
	vec_deinit(&batch->samples);
}

void tree_builder_free(struct tree_builder **owner)
{
	AUTO_FREE struct tree_builder *builder = TAKE(*owner);
	stop_thread(builder);
	batch_deinit(&builder->filling);
	for (size_t i = 0; i < BATCHES; i++)
		batch_deinit(&builder->queue[i]);
	error_free(builder->error);
	pthread_cond_destroy(&builder->changed);
	pthread_mutex_destroy(&builder->lock);
}
