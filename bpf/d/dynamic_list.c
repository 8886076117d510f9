/*
 * The sorted list that holds dynamic variables (Michael, 2002). An entry is removed in two steps: its own link is
 * marked, and then any search that passes takes it out. What a search has read of a node counts only if the link that
 * led there has not changed since. Otherwise it starts again.
 */
#include "d/dynamic.h"

enum { COMPARED_AT_ONCE = 32 };

/* Keeps the loads before it from coming after those behind it. */
INLINE void order_loads(UNUSED struct dynamic_search *search)
{
#ifndef DOWSE_TARGET_x86_64
	__sync_lock_test_and_set(&search->fence, 0);
#endif
}

NOINLINE u64 link_of(u64 node)
{
	return node_at(node)->link;
}

/* Fails if the link is no longer `seen`. */
NOINLINE u64 link_replace(u64 node, u64 seen, u64 next)
{
	return SWAPS(&node_at(node)->link, seen, relinked(seen, next));
}

NOINLINE u64 link_set(u64 address, u64 next)
{
	volatile struct dynamic_node *node = node_at(address);
	node->link = relinked(node->link, next);
	return 0;
}

/* A bucket that is not in the list yet is stood in for by the one that it is to be split from. */
NOINLINE u64 start_at_bucket(u64 offset)
{
	struct dynamic_search *search = search_at(offset);
	u32 address = bucket_address(search->hash & search->bucket_mask);
	volatile struct dynamic_node *bucket = node_at(address);
	if (bucket->uses != BUCKET_READY) {
		search->bucket_mask /= 2;
		return 0;
	}
	order_loads(search);
	search->link = bucket->link;
	return search->previous = address;
}

/* In the part of the key that is to be compared next. */
NOINLINE u64 key_differs(u64 offset, u64 entry)
{
	struct dynamic_search *search = search_at(offset);
	const volatile u64 *stored = bytes_in_entry(node_at(entry), search->compared);
	const u64 *wanted = word_at(offset + sizeof(*search) + search->compared);
	u64 left = search->key_size - search->compared, difference = 0;
#pragma unroll
	for (u64 i = 0; i < COMPARED_AT_ONCE / 8; i++)
		difference |= (stored[i] ^ wanted[i]) & (u64)((s64)pinned(8 * i - left) >> 63);
	return difference;
}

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

INLINE u64 take_out(u64 offset, struct dynamic_search *search, u32 entry, u32 next)
{
	if (!link_replace(search->previous, search->link, next))
		return start_again(search);
	search->link = relinked(search->link, next);
	entry_release(offset, entry);
	return LOOP_NEXT;
}

INLINE u64 insert_before(struct dynamic_search *search, u32 next)
{
	if (search->fresh) {
		link_set(search->fresh, next);
		if (!link_replace(search->previous, search->link, search->fresh))
			return start_again(search);
	}
	return finish(search, search->fresh);
}

INLINE u64 act_on(u64 offset, struct dynamic_search *search, u32 entry, u64 link)
{
	if (search->action == LIST_READ)
		return finish(search, entry);
	if (search->action == LIST_HOLD) {
		entry_hold(entry);
		if (link_of(search->previous) == search->link)
			return finish(search, entry);
		entry_release(offset, entry);
		return start_again(search);
	}
	/* The next round takes it out. */
	if (link_replace(entry, link, LINK_REMOVED | (u32)link) && search->action == LIST_REMOVE)
		search->action = LIST_PASS;
	return LOOP_NEXT;
}

struct walk {
	u64 search;
};

LOOP_BODY(take_step, UNUSED u64 round, struct walk *walk)
{
	u64 offset = walk->search;
	struct dynamic_search *search = search_at(offset);
	if (!search->previous && !start_at_bucket(offset))
		return LOOP_NEXT;

	u32 address = search->link;
	volatile struct dynamic_node *node = node_at(address);
	u64 link = node->link;
	u32 order = node->order;
	u32 owner = key_in(node)->owner;
	search->value = *(volatile u64 *)bytes_in_entry(node, order == search->order ? search->key_size : 0);
	u64 is_wanted = 0;
	if (search->action == LIST_SWEEP) {
		is_wanted = order & 1 && owner && link_of(owner) & LINK_REMOVED;
	} else if (order == search->order && search->action != LIST_PASS && !key_differs(offset, address)) {
		search->compared += COMPARED_AT_ONCE;
		if (search->compared < search->key_size)
			return LOOP_NEXT;
		is_wanted = 1;
	}
	search->compared = 0;

	order_loads(search);
	if (link_of(search->previous) != search->link)
		return start_again(search);
	if (link & LINK_REMOVED)
		return take_out(offset, search, address, link);
	if (order > search->order)
		return insert_before(search, address);
	if (is_wanted)
		return act_on(offset, search, address, link);
	search->previous = address;
	search->link = link;
	return LOOP_NEXT;
}

NOINLINE u64 list_search(u64 offset, u64 action, u64 hash, u64 order, u64 fresh)
{
	struct dynamic_search *search = search_at(offset);
	search->action = action;
	search->hash = hash;
	search->order = order;
	search->bucket_mask = dynamic_header()->bucket_mask;
	search->previous = search->compared = search->found = 0;
	search->fresh = fresh;
	struct walk walk = { .search = offset };
	if ((u32)LOOP(MOST_ROUNDS, take_step, &walk) == MOST_ROUNDS)
		count_drop(DROP_DYNAMIC);
	return search->found;
}
