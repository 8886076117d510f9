#include "command/tool/latency_timeline.h"

#include <string.h>

#include "base/map.h"
#include "base/search.h"

/* It has no padding. */
struct piece_key {
	struct stack_pair stacks;
	uint64_t state;
};

DEFINE_MAP(piece_places, struct piece_key, size_t, map_hash_bytes, map_equal_bytes);

void timeline_deinit(struct timeline *timeline)
{
	vec_deinit(&timeline->pieces);
	vec_deinit(&timeline->undrawn);
	vec_deinit(&timeline->periods);
	vec_deinit(&timeline->bounds);
}

size_t timeline_size(const struct timeline *timeline)
{
	return timeline->pieces.count + timeline->periods.count;
}

static uint64_t waited_through(const struct piece *piece, enum event_state state)
{
	return (state == EVENT_BLOCKED ? piece->blocked_before : piece->runnable_before) +
	       (piece->state == state ? piece->weight : 0);
}

static void follow(struct piece *piece, const struct piece *earlier)
{
	piece->runnable_before = earlier ? waited_through(earlier, EVENT_RUNNABLE) : 0;
	piece->blocked_before = earlier ? waited_through(earlier, EVENT_BLOCKED) : 0;
}

void timeline_add_piece(struct timeline *timeline, struct piece piece)
{
	if (!piece.weight)
		return;
	follow(&piece, timeline->pieces.count ? VEC_LAST(&timeline->pieces) : NULL);
	VEC_PUSH(&timeline->pieces, piece);
	if (timeline->is_drawn)
		VEC_PUSH(&timeline->undrawn, piece);
}

void timeline_add_wait(struct timeline *timeline, const struct wait *wait)
{
	if (wait->number != timeline->wait_count + 1)
		timeline->lost_until = wait->from;
	timeline->wait_count = wait->number;
	uint64_t woken = MIN(MAX(wait->woken, wait->from), wait->to);
	timeline_add_piece(timeline, (struct piece){ .time = wait->from,
						     .weight = woken - wait->from,
						     .stacks = wait->stacks,
						     .state = EVENT_BLOCKED });
	timeline_add_piece(timeline, (struct piece){ .time = woken,
						     .weight = wait->to - woken,
						     .stacks = wait->stacks,
						     .state = EVENT_RUNNABLE });
}

void timeline_add_sample(struct timeline *timeline, uint64_t time, struct stack_pair stacks)
{
	timeline_add_piece(timeline,
			   (struct piece){ .time = time, .weight = 1, .stacks = stacks, .state = EVENT_RUNNING });
}

/* A thread is on its CPU when a call starts and ends, so no wait is partly in one. */
static struct piece_list within(const struct piece_list *pieces, struct period period)
{
	size_t first = VEC_COUNT_UP_TO(pieces, time, period.from - 1);
	size_t count = VEC_COUNT_UP_TO(pieces, time, period.to) - first;
	return (struct piece_list){ .items = count ? pieces->items + first : NULL, .count = count };
}

struct piece_list timeline_pieces(const struct timeline *timeline, struct period period)
{
	return within(&timeline->pieces, period);
}

static size_t bounds_up_to(const struct time_list *bounds, uint64_t time)
{
	return count_keys_up_to(bounds->items, bounds->count, sizeof(*bounds->items), time);
}

static bool can_cut(const struct timeline *timeline, struct period period)
{
	size_t count = bounds_up_to(&timeline->bounds, period.from);
	return period.from > timeline->merged_until ||
	       (period.to >= timeline->merged_until && count && timeline->bounds.items[count - 1] == period.from);
}

bool timeline_split(struct timeline *timeline, struct period period, uint64_t wait_count, uint64_t out[EVENT_STATES])
{
	if (wait_count > timeline->wait_count) {
		timeline->lost_until = period.to;
		timeline->wait_count = wait_count;
	}
	if (period.from < timeline->lost_until || !can_cut(timeline, period))
		return false;
	struct piece_list pieces = timeline_pieces(timeline, period);
	if (pieces.count) {
		out[EVENT_RUNNABLE] = waited_through(VEC_LAST(&pieces), EVENT_RUNNABLE) - pieces.items->runnable_before;
		out[EVENT_BLOCKED] = waited_through(VEC_LAST(&pieces), EVENT_BLOCKED) - pieces.items->blocked_before;
	}
	uint64_t waited = out[EVENT_RUNNABLE] + out[EVENT_BLOCKED];
	out[EVENT_RUNNING] = period.to - period.from - waited;
	return waited <= period.to - period.from;
}

uint64_t timeline_take(struct timeline *timeline, struct period period, uint64_t paused_ns, struct piece_list *out)
{
	struct piece_list taken = within(&timeline->undrawn, period);
	VEC_FOR (piece, &taken)
		VEC_PUSH(out, *piece);
	if (taken.count) {
		timeline->undrawn.count -= taken.count;
		size_t later = timeline->undrawn.items + timeline->undrawn.count - taken.items;
		memmove(taken.items, taken.items + taken.count, later * sizeof(*taken.items));
	}

	uint64_t left = period.to - period.from, paused_earlier = 0;
	struct period whole = period;
	for (; timeline->periods.count && VEC_LAST(&timeline->periods)->to > period.from; timeline->periods.count--) {
		const struct drawn_period *last = VEC_LAST(&timeline->periods);
		uint64_t from = MAX(last->from, period.from), to = MIN(last->to, period.to);
		uint64_t shared = MIN(last->drawn, to > from ? to - from : 0);
		left -= MIN(left, shared);
		if (shared)
			paused_ns -= MIN(paused_ns, (uint64_t)((unsigned __int128)last->paused * shared / last->drawn));
		paused_earlier += last->paused;
		whole = (struct period){ .from = MIN(whole.from, last->from), .to = MAX(whole.to, last->to) };
	}
	paused_ns = MIN(paused_ns, left);
	VEC_PUSH(&timeline->periods, { .from = whole.from,
				       .to = whole.to,
				       .drawn = whole.to - whole.from,
				       .paused = paused_earlier + paused_ns });
	return left - paused_ns;
}

void leave_out_pause(uint64_t ns[EVENT_STATES], uint64_t paused_ns)
{
	static const enum event_state order[] = { EVENT_RUNNING, EVENT_RUNNABLE, EVENT_BLOCKED };
	for (size_t i = 0; i < ARRAY_LEN(order); i++) {
		const uint64_t part = MIN(ns[order[i]], paused_ns);
		ns[order[i]] -= part;
		paused_ns -= part;
	}
}

static void merge_pieces(struct piece_list *pieces, uint64_t horizon, const struct time_list *bounds)
{
	AUTO(piece_places_deinit) struct piece_places places = { 0 };
	AUTO_VEC struct piece_list old = *pieces;
	*pieces = (struct piece_list){ 0 };
	VEC_FOR (piece, &old) {
		size_t part = bounds_up_to(bounds, piece->time);
		if (piece->time >= horizon) {
			VEC_PUSH(pieces, *piece);
		} else if (part) {
			/* A place counts from 1. */
			struct piece_key key = { .stacks = piece->stacks, .state = piece->state };
			size_t *place = &piece_places_insert(&places, key, NULL)->value;
			if (*place && bounds_up_to(bounds, pieces->items[*place - 1].time) == part) {
				pieces->items[*place - 1].weight += piece->weight;
			} else {
				VEC_PUSH(pieces, *piece);
				*place = pieces->count;
			}
		}
	}
	VEC_FOR (piece, pieces)
		follow(piece, piece > pieces->items ? piece - 1 : NULL);
}

static void merge_periods(struct timeline *timeline, uint64_t horizon, const struct time_list *bounds)
{
	size_t kept = 0;
	VEC_FOR (period, &timeline->periods) {
		size_t part = bounds_up_to(bounds, period->to);
		struct drawn_period *last = kept ? &timeline->periods.items[kept - 1] : NULL;
		if (period->to < horizon)
			timeline->merged_until = MAX(timeline->merged_until, period->to);
		if (period->to >= horizon || (part && (!last || bounds_up_to(bounds, last->from) != part))) {
			timeline->periods.items[kept++] = *period;
		} else if (part) {
			last->to = period->to;
			last->drawn += period->drawn;
			last->paused += period->paused;
		}
	}
	timeline->periods.count = kept;
}

static int compare_times(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

void timeline_merge(struct timeline *timeline, uint64_t horizon, const struct time_list *bounds)
{
	/* A bound that comes only after the pieces around it were merged is of no use. */
	AUTO_VEC struct time_list kept = { 0 };
	VEC_FOR (bound, bounds) {
		if (can_cut(timeline, (struct period){ .from = *bound, .to = UINT64_MAX }))
			VEC_PUSH(&kept, *bound);
	}
	VEC_SORT(&kept, compare_times);

	size_t old_count = VEC_COUNT_UP_TO(&timeline->pieces, time, horizon - 1);
	if (old_count)
		timeline->merged_until = MAX(timeline->merged_until, timeline->pieces.items[old_count - 1].time);
	merge_pieces(&timeline->pieces, horizon, &kept);
	merge_pieces(&timeline->undrawn, horizon, &kept);
	merge_periods(timeline, horizon, &kept);
	vec_deinit(&timeline->bounds);
	timeline->bounds = kept;
	kept = (struct time_list){ 0 };
}
