/*
 * The sorted list that holds dynamic variables (Michael, 2002). An entry is removed in two steps: its own link is
 * marked, and then any search that passes takes it out. What a search has read of a node counts only if the link that
 * led there has not changed since. Otherwise it starts again.
 */
#include "d/dynamic.h"

enum { COMPARED_AT_ONCE = 32 };

/* A bucket that is not in the list yet is stood in for by the one that it is to be split from. */
INLINE bool start_at_bucket(struct dynamic_search *search)
{
	u32 address = bucket_address(search->hash & search->bucket_mask);
	volatile struct dynamic_node *bucket = node_at(address);
	if (bucket->uses != BUCKET_READY) {
		search->bucket_mask /= 2;
		return false;
	}
	order_loads(&search->fence);
	search->link = bucket->link;
	search->previous = address;
	return true;
}

INLINE u64 plain_key_differs(struct dynamic_search *search, volatile struct dynamic_node *entry)
{
	const volatile u64 *stored = (volatile void *)key_in(entry);
	const u64 *wanted = (void *)key_of(search);
	return (stored[0] ^ wanted[0]) | (stored[1] ^ wanted[1]);
}

/* In the part of the key that is to be compared next. */
INLINE u64 key_differs(u64 offset, const struct dynamic_search *search, volatile struct dynamic_node *entry)
{
	const volatile u64 *stored = bytes_in_entry(entry, search->compared);
	const u64 *wanted = word_at(offset + sizeof(*search) + search->compared);
	u64 left = search->key_size - search->compared, difference = 0;
#pragma unroll
	for (u64 i = 0; i < COMPARED_AT_ONCE / 8; i++)
		difference |= (stored[i] ^ wanted[i]) & (u64)((s64)pinned(8 * i - left) >> 63);
	return difference;
}

INLINE void read_value(struct dynamic_search *search, const volatile u64 *value)
{
	search->value[0] = value[0];
	if (SETTING(has_wide_values)) {
#pragma unroll
		for (int i = 1; i < READ_WORDS; i++)
			search->value[i] = value[i];
	}
}

/* The node that a search has come to. */
struct step {
	struct dynamic_search *search;
	volatile struct dynamic_node *previous;
	volatile struct dynamic_node *node;
	u32 address;
	u64 link; /* As it was seen. */
};

INLINE u64 start_again(struct dynamic_search *search)
{
	search->previous = 0;
	return LOOP_NEXT;
}

INLINE u64 finish(struct dynamic_search *search, u32 found)
{
	search->found = found;
	return LOOP_STOP;
}

INLINE bool lead_to(const struct step *step, u32 next)
{
	u64 seen = step->search->link;
	step->search->link = relinked(seen, next);
	return SWAPS(&step->previous->link, seen, step->search->link);
}

INLINE u64 take_out(const struct step *step)
{
	if (!lead_to(step, step->link))
		return start_again(step->search);
	entry_release(step->search, step->node, step->address);
	return step->search->found == step->address ? LOOP_STOP : LOOP_NEXT;
}

INLINE void lead_fresh_to(const struct step *step, u32 next)
{
	volatile struct dynamic_node *fresh = node_at(step->search->fresh);
	fresh->link = relinked(fresh->link, next);
}

INLINE u64 insert_before(const struct step *step)
{
	u32 address = step->search->fresh;
	if (address) {
		lead_fresh_to(step, step->address);
		if (!lead_to(step, address))
			return start_again(step->search);
	}
	return finish(step->search, address);
}

INLINE u64 hold(const struct step *step)
{
	entry_hold(step->node);
	if (step->previous->link == step->search->link)
		return finish(step->search, step->address);
	entry_release(step->search, step->node, step->address);
	return start_again(step->search);
}

/* The swap that marks an entry also puts its replacement behind it, so the key is never absent. */
INLINE bool mark(struct step *step)
{
	struct dynamic_search *search = step->search;
	u32 next = step->link;
	if (SETTING(has_wide_values) && search->fresh) {
		lead_fresh_to(step, next);
		next = search->fresh;
	}
	if (!SWAPS(&step->node->link, step->link, relinked(step->link, LINK_REMOVED | next)))
		return false;
	/* All that is left is to see it out of the list. */
	step->link = next;
	search->action = LIST_PASS;
	search->fresh = 0;
	search->found = SETTING(sweeps) ? 0 : step->address;
	return true;
}

INLINE u64 act(struct step *step, u32 order, bool is_wanted)
{
	struct dynamic_search *search = step->search;
	if (!(step->link & LINK_REMOVED)) {
		if (order > search->order)
			return insert_before(step);
		if (!is_wanted) {
			search->previous = step->address;
			search->link = step->link;
			return LOOP_NEXT;
		}
		if (search->action == LIST_READ)
			return finish(search, step->address);
		if (search->action <= LIST_ADD)
			return SETTING(has_elements) ? hold(step) : finish(search, step->address);
		if (!mark(step))
			return LOOP_NEXT;
	}
	return take_out(step);
}

struct walk {
	u64 search;
};

LOOP_BODY(take_step, UNUSED u64 round, struct walk *walk)
{
	struct dynamic_search *search = search_at(walk->search);
	if (!search->previous && !start_at_bucket(search))
		return LOOP_NEXT;

	struct step step = { .search = search, .node = node_at(search->link), .address = search->link };
	step.link = step.node->link;
	u32 order = step.node->order;
	bool is_wanted = false;
	if (SETTING(sweeps)) {
		u32 owner = key_in(step.node)->owner;
		is_wanted = order & 1 && owner && node_at(owner)->link & LINK_REMOVED;
	} else if (order == search->order && search->action != LIST_PASS &&
		   !(SETTING(has_other_keys) ? key_differs(walk->search, search, step.node)
					     : plain_key_differs(search, step.node))) {
		if (SETTING(has_other_keys) && (search->compared += COMPARED_AT_ONCE) < search->key_size)
			return LOOP_NEXT;
		const volatile u64 *value = bytes_in_entry(step.node, search->key_size);
		if (search->action == LIST_READ)
			read_value(search, value);
		is_wanted = search->action != LIST_EXPIRE || value[0] == search->value[0];
	}
	search->compared = 0;

	order_loads(&search->fence);
	step.previous = node_at(search->previous);
	return step.previous->link == search->link ? act(&step, order, is_wanted) : start_again(search);
}

NOINLINE u64 list_search(u64 offset, u64 action, u64 hash, u64 order, u64 fresh)
{
	struct dynamic_search *search = search_at(offset);
	search->action = action;
	search->hash = hash;
	search->order = order;
	search->bucket_mask = dynamic_header()->bucket_mask;
	search->compared = search->found = 0;
	search->fresh = fresh;
	if (action != LIST_ADD && action != LIST_REPLACE)
		search->previous = 0;
	struct walk walk = { .search = offset };
	if ((u32)LOOP(MOST_ROUNDS, take_step, &walk) == MOST_ROUNDS)
		count_drop(DROP_DYNAMIC);
	return search->found;
}
