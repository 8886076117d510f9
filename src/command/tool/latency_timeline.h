/*
 * What one thread did while it was in calls: its waits and samples, in order of time.
 *
 * Whether a call is slow is known only at its end, and fast calls send nothing. So everything is kept for a while, and
 * then merged by stack between the starts of the calls that are still open. Memory thus grows with the number of those
 * calls and of distinct stacks, and not with time.
 */
#pragma once

#include "base/vec.h"
#include "record/event.h"

struct named_stack;

struct stack_pair {
	const struct named_stack *user;
	const struct named_stack *kernel;
	uint64_t chain; /* Of awaits, in their place, for a task between its polls. */
};

struct piece {
	uint64_t time;
	uint64_t weight; /* Of a wait, its nanoseconds. Of samples, their number. */
	struct stack_pair stacks;
	enum event_state state;
	uint64_t runnable_before; /* The sums of the pieces before it. */
	uint64_t blocked_before;
};

static inline bool piece_is_between_polls(const struct piece *piece)
{
	return !piece->stacks.user;
}

struct piece_list VEC_OF(struct piece);
struct time_list VEC_OF(uint64_t);

/* A period, of which `drawn` nanoseconds have been dealt with: they are in the graph, or among the `paused`. */
struct drawn_period {
	uint64_t from;
	uint64_t to;
	uint64_t drawn;
	uint64_t paused;
};

/* A zeroed one is empty. */
struct timeline {
	struct piece_list pieces;
	bool is_drawn; /* Then the next two are kept. */
	struct piece_list undrawn;
	VEC(struct drawn_period) periods;

	uint64_t wait_count;
	uint64_t lost_until; /* A wait before this time was lost. */
	uint64_t merged_until;
	struct time_list bounds; /* The only times before that at which it can still be cut. */
};

void timeline_deinit(struct timeline *timeline);
size_t timeline_size(const struct timeline *timeline);

struct wait {
	uint64_t number; /* A thread's are counted from 1, so that a lost one is noticed. */
	uint64_t from;
	uint64_t woken; /* It was blocked until then, and runnable after. */
	uint64_t to;
	struct stack_pair stacks;
};

void timeline_add_piece(struct timeline *timeline, struct piece piece);
void timeline_add_wait(struct timeline *timeline, const struct wait *wait);
void timeline_add_sample(struct timeline *timeline, uint64_t time, struct stack_pair stacks);

struct period {
	uint64_t from;
	uint64_t to;
};

/* Splits a period by state. The thread had made `wait_count` waits by its end. False if it cannot be known. */
MUST_USE bool timeline_split(struct timeline *timeline, struct period period, uint64_t wait_count,
			     uint64_t out[EVENT_STATES]);
/* A view of the pieces of a period, good until the timeline changes. */
struct piece_list timeline_pieces(const struct timeline *timeline, struct period period);
/*
 * Takes what no earlier call has taken of a period, in which probes took `paused_ns`. Returns its length without them,
 * and adds its pieces to `out`.
 */
uint64_t timeline_take(struct timeline *timeline, struct period period, uint64_t paused_ns, struct piece_list *out);
/* Probes run on the CPU. Only what that cannot explain is taken for a wait that began inside one. */
void leave_out_pause(uint64_t ns[EVENT_STATES], uint64_t paused_ns);

/* Merges what is before `horizon`, but never across one of `bounds`, and forgets what is before them all. */
void timeline_merge(struct timeline *timeline, uint64_t horizon, const struct time_list *bounds);
