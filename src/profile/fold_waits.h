/* For fold.c: the frames that follow a wait's stack, and the pieces of waits whose wakers are still to come. Portable.
 */
#pragma once

#include "base/map.h"
#include "profile/profile.h"
#include "record/event.h"

struct wait_piece {
	uint32_t node;
	struct profile_sample sample;
};

struct piece_list VEC_OF(struct wait_piece);

DEFINE_MAP_TYPE(held_waits, uint32_t, struct piece_list);

/* Set `profile`, and zero the rest. */
struct wait_fold {
	struct profile *profile;
	bool is_of_tasks;
	uint32_t states[EVENT_TASK_STATES]; /* Their frames, once they are needed. */
	struct index_list as_wakers;	    /* By frame. */
	struct held_waits held;		    /* By thread id. */
};

void waits_deinit(struct wait_fold *waits);

/* These two return the node that follows `node`. A running thread gets no state, and nor does a waiting task. */
uint32_t waits_add_state(struct wait_fold *waits, uint32_t node, enum event_state state);
uint32_t waits_add_separator(struct wait_fold *waits, uint32_t node);

/* The same frame in a waker's stack. That of a placeholder is another placeholder. */
uint32_t waits_as_waker(struct wait_fold *waits, uint32_t frame);
/* Once a placeholder has its replacement, sets that of its counterpart in wakers' stacks. */
void waits_replace_waker(struct wait_fold *waits, uint32_t placeholder, struct index_list *replacements);

void waits_hold(struct wait_fold *waits, uint32_t tid, struct wait_piece piece);
/* The thread's pieces, which are then the caller's. */
struct piece_list waits_release(struct wait_fold *waits, uint32_t tid);
/* Adds the pieces that are left when a recording has been cut short. */
void waits_finish(struct wait_fold *waits);
