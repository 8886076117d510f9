#include "profile/fold_waits.h"

#include "record/recording.h"

DEFINE_MAP_FUNCTIONS(held_waits, uint32_t, map_hash_bytes, map_equal_bytes);

void waits_deinit(struct wait_fold *waits)
{
	MAP_FOR (entry, &waits->held)
		vec_deinit(&entry->value);
	held_waits_deinit(&waits->held);
	vec_deinit(&waits->as_wakers);
}

uint32_t waits_add_state(struct wait_fold *waits, uint32_t node, enum event_state state)
{
	static const char *const names[EVENT_TASK_STATES] = {
		[EVENT_RUNNING] = PROFILE_RUNNING,     [EVENT_RUNNABLE] = PROFILE_RUNNABLE,
		[EVENT_BLOCKED] = PROFILE_BLOCKED,     [EVENT_QUEUED] = PROFILE_QUEUED,
		[EVENT_IN_PROBES] = PROFILE_IN_PROBES,
	};
	if (!names[state] || (state == EVENT_RUNNING && !waits->is_of_tasks))
		return node;
	if (!waits->states[state])
		waits->states[state] =
			profile_frame(waits->profile, &(struct frame){ .name = names[state], .kind = FRAME_STATE });
	return profile_child(waits->profile, node, waits->states[state]);
}

static uint32_t add_label(struct profile *profile, uint32_t node, const char *label)
{
	return profile_child(profile, node,
			     profile_frame(profile, &(struct frame){ .name = label, .kind = FRAME_WAKER }));
}

uint32_t waits_add_separator(struct wait_fold *waits, uint32_t node)
{
	return add_label(waits->profile, node, PROFILE_WAKER_SEPARATOR);
}

uint32_t waits_as_waker(struct wait_fold *waits, uint32_t frame)
{
	while (waits->as_wakers.count <= frame)
		VEC_PUSH(&waits->as_wakers, 0);
	uint32_t *known = &waits->as_wakers.items[frame];
	if (*known)
		return *known;
	struct frame same = waits->profile->frames.items[frame];
	AUTO_FREE char *name = NULL;
	if (same.kind == FRAME_STATE)
		same.name = name = xasprintf("-%s", same.name);
	else
		same.kind = FRAME_WAKER;
	same.tid = 0;
	return *known = profile_frame(waits->profile, &same);
}

void waits_replace_waker(struct wait_fold *waits, uint32_t placeholder, struct index_list *replacements)
{
	uint32_t counterpart = placeholder < waits->as_wakers.count ? waits->as_wakers.items[placeholder] : 0;
	for (size_t i = replacements[placeholder].count; counterpart && i--;)
		VEC_PUSH(&replacements[counterpart], waits_as_waker(waits, replacements[placeholder].items[i]));
}

void waits_hold(struct wait_fold *waits, uint32_t tid, struct wait_piece piece)
{
	struct piece_list *pieces = &held_waits_insert(&waits->held, tid, NULL)->value;
	struct wait_piece *last = pieces->count ? VEC_LAST(pieces) : NULL;
	/* So a wait takes no more memory for being long. Its node changes only if its thread is renamed. */
	if (!last || last->node != piece.node) {
		VEC_PUSH(pieces, piece);
		return;
	}
	last->sample.weight += piece.sample.weight;
	last->sample.count += piece.sample.count;
	last->sample.duration_ns += piece.sample.duration_ns;
}

struct piece_list waits_release(struct wait_fold *waits, uint32_t tid)
{
	struct held_waits_entry *entry = held_waits_find(&waits->held, tid);
	if (!entry)
		return (struct piece_list){ 0 };
	struct piece_list pieces = entry->value;
	held_waits_remove(&waits->held, entry);
	return pieces;
}

void waits_finish(struct wait_fold *waits)
{
	MAP_FOR (entry, &waits->held) {
		VEC_FOR (piece, &entry->value) {
			uint32_t node =
				add_label(waits->profile, waits_add_separator(waits, piece->node), WAKER_NOT_YET);
			profile_add(waits->profile, node, &piece->sample);
		}
		entry->value.count = 0;
	}
}
