#include "profile/format/planter.h"

#include <pthread.h>

/* An input that fits in one batch never starts the thread. */
enum { BATCH_FRAMES = 32 * 1024, BATCHES = 4 };

struct batch {
	struct index_list frames; /* Of each stack in turn, root first. */
	VEC(uint32_t) ends;
	VEC(struct profile_sample) samples;
};

struct planter {
	struct import *import;
	struct batch filling;

	pthread_t thread;
	bool has_thread;
	pthread_mutex_t lock; /* Guards all that follows. */
	pthread_cond_t changed;
	struct batch queue[BATCHES];
	size_t queued; /* Both only grow. */
	size_t planted;
	bool is_closed;
	struct error *error;
};

struct planter *planter_new(struct import *import)
{
	struct planter *planter = NEW(struct planter);
	planter->import = import;
	pthread_mutex_init(&planter->lock, NULL);
	pthread_cond_init(&planter->changed, NULL);
	return planter;
}

static struct error *plant(struct import *import, struct batch *batch)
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

static void *plant_queue(void *argument)
{
	struct planter *planter = argument;
	pthread_mutex_lock(&planter->lock);
	while (!planter->error && !(planter->is_closed && planter->planted == planter->queued)) {
		if (planter->planted == planter->queued) {
			pthread_cond_wait(&planter->changed, &planter->lock);
			continue;
		}
		struct batch *batch = &planter->queue[planter->planted % BATCHES];
		pthread_mutex_unlock(&planter->lock);
		struct error *error = plant(planter->import, batch);
		pthread_mutex_lock(&planter->lock);
		planter->error = error;
		planter->planted++;
		pthread_cond_signal(&planter->changed);
	}
	pthread_mutex_unlock(&planter->lock);
	return NULL;
}

static void stop_thread(struct planter *planter)
{
	if (!planter->has_thread)
		return;
	pthread_mutex_lock(&planter->lock);
	planter->is_closed = true;
	pthread_cond_signal(&planter->changed);
	pthread_mutex_unlock(&planter->lock);
	pthread_join(planter->thread, NULL);
	planter->has_thread = false;
}

static struct error *hand_over(struct planter *planter)
{
	if (!planter->has_thread)
		planter->has_thread = pthread_create(&planter->thread, NULL, plant_queue, planter) == 0;
	if (!planter->has_thread)
		return plant(planter->import, &planter->filling);

	pthread_mutex_lock(&planter->lock);
	while (!planter->error && planter->queued - planter->planted == BATCHES)
		pthread_cond_wait(&planter->changed, &planter->lock);
	bool failed = planter->error;
	if (!failed) {
		struct batch *slot = &planter->queue[planter->queued++ % BATCHES];
		struct batch emptied = *slot;
		*slot = planter->filling;
		planter->filling = emptied;
		pthread_cond_signal(&planter->changed);
	}
	pthread_mutex_unlock(&planter->lock);
	return failed ? planter_finish(planter) : NULL;
}

struct error *planter_add(struct planter *planter, struct profile_sample sample)
{
	struct index_list *stack = &planter->import->stack;
	struct batch *batch = &planter->filling;
	/* profile_add() would make this frame itself, on the wrong thread. */
	if (!stack->count)
		VEC_PUSH(stack, profile_frame(planter->import->profile, &(struct frame){ .name = PROFILE_NO_STACK }));
	VEC_RESERVE(&batch->frames, batch->frames.count + stack->count);
	uint32_t *frames = batch->frames.items + batch->frames.count;
	batch->frames.count += stack->count;
	while (stack->count)
		*frames++ = stack->items[--stack->count];
	VEC_PUSH(&batch->ends, batch->frames.count);
	VEC_PUSH(&batch->samples, sample);
	return batch->frames.count < BATCH_FRAMES ? NULL : hand_over(planter);
}

struct error *planter_finish(struct planter *planter)
{
	stop_thread(planter);
	return planter->error ? TAKE(planter->error) : plant(planter->import, &planter->filling);
}

static void batch_deinit(struct batch *batch)
{
	vec_deinit(&batch->frames);
	vec_deinit(&batch->ends);
	vec_deinit(&batch->samples);
}

void planter_free(struct planter **owner)
{
	AUTO_FREE struct planter *planter = TAKE(*owner);
	stop_thread(planter);
	batch_deinit(&planter->filling);
	for (size_t i = 0; i < BATCHES; i++)
		batch_deinit(&planter->queue[i]);
	error_free(planter->error);
	pthread_cond_destroy(&planter->changed);
	pthread_mutex_destroy(&planter->lock);
}
