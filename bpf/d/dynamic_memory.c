/* Making and freeing the entries of dynamic variables. One is freed by whoever is the last to use it. */
#include "d/dynamic.h"

enum { WAKE_WORDS = BLOCK_WORDS / 16, SEGMENT_ENTRIES = 2 * SEGMENT_BUCKETS };

NOINLINE volatile struct dynamic_node *node_in_chunk(u32 address)
{
	const volatile struct dynamic_block *place =
		&dynamic_header()->blocks[pinned(address >> BLOCK_BITS) & (MOST_BLOCKS - 1)];
	u32 key = place->chunk;
	void *chunk = bpf_map_lookup_elem(MAP(dynamic_chunks), &key);
	key = place->index;
	u64 *block = chunk ? bpf_map_lookup_elem(chunk, &key) : NULL;
	if (block)
		return (void *)(block + (pinned(address) & (BLOCK_WORDS - 1)));
	/* It is 0, but the verifier does not know that, and so does not follow the caller a third time. */
	return node_in_first_block(dynamic_header()->last.link);
}

NOINLINE u64 dynamic_wake_consumer(void)
{
	u64 nothing = 0;
	/* If that fails, another call soon follows. */
	bpf_ringbuf_output(MAP(dynamic_ring), &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
	return 0;
}

NOINLINE u64 memory_reaches(u64 end)
{
	if (end > CONSTANT(dynamic_end))
		return false;
	if (!SETTING(has_chunks))
		return true;
	u32 chunk = dynamic_header()->blocks[pinned((end - 1) >> BLOCK_BITS) & (MOST_BLOCKS - 1)].chunk;
	return end <= BLOCK_WORDS || bpf_map_lookup_elem(MAP(dynamic_chunks), &chunk);
}

/* Zeroed memory, or 0. */
NOINLINE u64 take_words(u64 count)
{
	/* Looking first keeps failures from using up the addresses of blocks that are still to come. */
	if (!memory_reaches(dynamic_header()->used + count))
		return 0;
	u64 start = __sync_fetch_and_add(&dynamic_header()->used, count);
	if (SETTING(has_chunks) && start / WAKE_WORDS != (start + count) / WAKE_WORDS)
		dynamic_wake_consumer();
	return memory_reaches(start + count) ? start : 0;
}

INLINE volatile u64 *free_list(u64 list, u64 size_class)
{
	return &dynamic_header()->free_lists[pinned(list) & (FREE_LISTS - 1)][pinned(size_class) & (SIZE_CLASSES - 1)];
}

struct reuse {
	u64 size_class;
	u64 list;
	u64 end;
	u64 entry;
};

LOOP_BODY(pop_free_entry, UNUSED u64 round, struct reuse *reuse)
{
	volatile u64 *list = free_list(reuse->list, reuse->size_class);
	u64 head = *list;
	if (!(u32)head)
		return ++reuse->list == reuse->end ? LOOP_STOP : LOOP_NEXT;
	if (!SWAPS(list, head, relinked(head, (u32)node_at(head)->link)))
		return LOOP_NEXT;
	reuse->entry = (u32)head;
	return LOOP_STOP;
}

/* The count tells one caller alone to add each segment. Without one, searches only start further back. */
INLINE void count_entry(void)
{
	volatile struct dynamic_header *header = dynamic_header();
	u64 count = __sync_fetch_and_add(&header->entry_count, 1) + 1;
	u64 segment = count / SEGMENT_ENTRIES;
	if (count % SEGMENT_ENTRIES || segment >= MOST_SEGMENTS)
		return;
	header->segments[pinned(segment) & (MOST_SEGMENTS - 1)] = take_words((u64)SEGMENT_BUCKETS * NODE_WORDS);
	if (!(segment & (segment - 1)))
		header->bucket_mask |= 2 * segment * SEGMENT_BUCKETS - 1;
}

NOINLINE u64 entry_write(u64 entry, u64 offset, u64 from, u64 size)
{
	volatile u64 *stored = bytes_in_entry(node_at(entry), offset);
	const u64 *words = word_at(from);
	if (!SETTING(has_elements) || size % sizeof(u64) || size > READ_WORDS * sizeof(u64))
		return bpf_probe_read_kernel((void *)stored, within_entry(size), words);
#pragma unroll
	for (u64 i = 0; i < READ_WORDS && pinned(size) > i * sizeof(u64); i++)
		stored[i] = words[i];
	return 0;
}

NOINLINE u64 entry_new(u64 offset, u64 value, u64 value_size)
{
	struct dynamic_search *search = search_at(offset);
	u64 cpu = bpf_get_smp_processor_id();
	struct reuse reuse = { .size_class = key_of(search)->variable % SIZE_CLASSES,
			       .list = cpu,
			       .end = cpu + FREE_LISTS };
	LOOP(MOST_ROUNDS, pop_free_entry, &reuse);
	/* A free one may have uses too, by those who are about to find that they came too late. */
	u32 address = reuse.entry, uses = NODE_USE - NODE_FREE;
	if (!address) {
		address = take_words(words_in_class(reuse.size_class));
		if (!address)
			return 0;
		if (!SETTING(is_brief))
			count_entry();
		uses = NODE_USE;
	}
	if (SETTING(threads_own_entries) && key_of(search)->owner)
		entry_hold(node_at(key_of(search)->owner));
	volatile struct dynamic_node *entry = node_at(address);
	__sync_fetch_and_add(&entry->uses, uses);
	entry->order = search->order;
	entry_write(address, 0, offset + sizeof(*search), search->key_size);
	entry_write(address, search->key_size, value, value_size);
	return address;
}

struct freeing {
	u64 search;
};

LOOP_BODY(push_free_entry, u64 round, struct freeing *freeing)
{
	struct dynamic_search *search = search_at(freeing->search);
	u32 address = search->unused;
	volatile struct dynamic_node *entry = node_at(address);
	volatile u64 *list = free_list(bpf_get_smp_processor_id() + round, key_in(entry)->variable);
	u32 owner = key_in(entry)->owner;
	u64 link = entry->link, head = *list;
	entry->link = relinked(link, LINK_REMOVED | (u32)head);
	if (!SWAPS(list, head, relinked(head, address))) {
		entry->link = link + 2 * LINK_CHANGE;
		return LOOP_NEXT;
	}
	search->unused = link;
	if (SETTING(threads_own_entries) && owner)
		entry_release(search, node_at(owner), owner);
	return search->unused ? LOOP_NEXT : LOOP_STOP;
}

NOINLINE u64 entries_free(u64 search)
{
	if (search_at(search)->unused) {
		struct freeing freeing = { .search = search };
		LOOP(MOST_ROUNDS, push_free_entry, &freeing);
	}
	return 0;
}
