/*
 * A thread that walks stacks in user space, and passes them to the main thread to be recorded.
 *
 * Naming can pause for a tenth of a second at the first frame of a large file. Sampling cannot: rings would overflow,
 * stopped threads would wait, and a short-lived program's files could be gone before they were opened.
 */
#pragma once

#include <pthread.h>

#include "sampler/live.h"
#include "system/process/proc.h"

struct walker {
	struct live_run *run;
	struct spaces *spaces;	  /* The thread's, once it runs. */
	struct frame_list frames; /* Of the sample that is being taken. */
	struct frame_list walked;

	struct notices notices;
	pthread_t main_thread;
	pthread_t thread;
	bool is_running;
	pthread_mutex_t lock;
	struct sample_queue queue;
	struct walker_notices VEC_OF(struct walker_notice) messages;

	struct sample_queue taken; /* The main thread's. */
};

void walker_init(struct walker *walker, struct live_run *run);
/* After walker_join(). */
void walker_deinit(struct walker *walker);

/* On the main thread. */
MUST_USE struct error *walker_start(struct walker *walker, void *(*run)(void *), void *argument);
void walker_collect(struct walker *walker);
/* Waits for a thread that has been told to end, if it was started. */
void walker_join(struct walker *walker);

/*
 * On the walker's thread. Adds the user frames to those in `frames`, and returns their cut. The limit and the notices
 * of `walk` are filled in here.
 */
enum stack_cut walker_walk(struct walker *walker, struct walk *walk);
/* Queues the sample, with `frames` as its frames. The caller empties those before each. False if it is lost. */
bool walker_add(struct walker *walker, struct stack_sample sample);
