/*
 * An executor's own struct has no fixed layout, and a program may have no types for it. So its lists are known by their
 * shapes. A false match does no harm unless it holds the very address of a header that seems live.
 */
#include "trace/provider/async/parked/lists.h"

enum {
	WORD = sizeof(uint64_t),
	OWNER_WORDS = 256,
	NEAR_WORDS = 4,
	SHARD_WORDS = 3, /* A lock, a head and a tail. */
	FEWEST_SLOTS = 4,
	MOST_SHARDS = 1 << 16,
	MOST_WAKERS = 1 << 24,
	WAKER_ENTRY_WORDS = 2,
	TAGGED_ENTRY_WORDS = 3, /* Where rustc finds no room for the tag inside the waker. */
	/* A list is read without its lock, so a look can fall in the middle of a change. */
	ATTEMPTS = 8,
};

enum { PREVIOUS, NEXT };

void task_lists_deinit(struct task_lists *lists)
{
	MAP_FOR (entry, &lists->owners) {
		vec_deinit(&entry->value.shards);
		address_set_deinit(&entry->value.wakers);
	}
	owners_deinit(&lists->owners);
}

static bool is_pointer(uint64_t word)
{
	return word >= 1 << 16 && word < 1ULL << 56 && word % WORD == 0;
}

static bool is_capacity(uint64_t word, uint64_t most)
{
	return word >= FEWEST_SLOTS && word <= most && !(word & (word - 1));
}

static bool is_near(const uint64_t *words, size_t at, uint64_t wanted)
{
	for (size_t i = at - MIN(at, NEAR_WORDS); i <= at + NEAR_WORDS && i < OWNER_WORDS; i++) {
		if (words[i] == wanted)
			return true;
	}
	return false;
}

static void add_leads(const uint64_t *words, size_t count, struct addresses *leads)
{
	for (size_t i = 0; leads && i < count; i++) {
		if (is_pointer(words[i]))
			VEC_PUSH(leads, words[i]);
	}
}

/* tokio has one linked list in the scheduler itself, or a boxed slice of them. */
static void find_shards(const struct resident_memory *memory, const uint64_t *words, struct owner *owner,
			struct addresses *leads)
{
	owner->has_list = true;
	add_leads(words, OWNER_WORDS, leads);
	for (size_t i = 0; i + 1 < OWNER_WORDS; i++) {
		/* The mask for ids is beside them. */
		if (!is_pointer(words[i]) || !is_capacity(words[i + 1], MOST_SHARDS) ||
		    !is_near(words, i, words[i + 1] - 1))
			continue;
		VEC_PUSH(&owner->shards, { .address = words[i], .count = words[i + 1] });
		size_t count = words[i + 1] * SHARD_WORDS;
		AUTO_FREE uint64_t *ends = xcalloc(count, WORD);
		add_leads(ends, resident_read(memory, words[i], ends, count), leads);
	}
}

struct slab {
	uint64_t entries;
	uint64_t count;
};

/* A Vec, whose pointer and capacity come in either order, then how many entries are in use, and the first free one. */
enum { SLAB_WORDS = 5 };

static bool is_slab(const uint64_t *words, struct slab *out)
{
	size_t pointer = is_capacity(words[0], MOST_WAKERS);
	*out = (struct slab){ .entries = words[pointer], .count = words[2] };
	return is_pointer(out->entries) && is_capacity(words[!pointer], MOST_WAKERS) && out->count &&
	       out->count <= words[!pointer] && words[3] <= out->count && words[4] <= out->count;
}

/* A free entry has an index in place of one of the waker's two pointers, and 0 in place of the other or as its tag. */
static void add_wakers(const uint64_t *words, const struct slab *slab, struct owner *owner)
{
	uint64_t least = slab->count + 1;
	bool is_tagged = true;
	for (size_t i = 0; i < slab->count && is_tagged; i++)
		is_tagged = words[i * TAGGED_ENTRY_WORDS] <= 1;
	size_t stride = is_tagged ? TAGGED_ENTRY_WORDS : WAKER_ENTRY_WORDS;
	for (const uint64_t *entry = words; entry < words + slab->count * stride; entry += stride) {
		const uint64_t *waker = entry + is_tagged;
		if (!entry[0] || waker[0] < least || waker[1] < least)
			continue;
		address_set_insert(&owner->wakers, waker[0], NULL);
		address_set_insert(&owner->wakers, waker[1], NULL);
	}
}

static void read_slab(const struct resident_memory *memory, uint64_t address, struct slab slab, struct owner *owner)
{
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		AUTO_FREE uint64_t *entries = xcalloc(slab.count * TAGGED_ENTRY_WORDS, WORD);
		resident_read(memory, slab.entries, entries, slab.count * TAGGED_ENTRY_WORDS);
		uint64_t words[SLAB_WORDS];
		resident_read(memory, address, words, SLAB_WORDS);
		struct slab now;
		if (!is_slab(words, &now))
			continue;
		if (now.entries == slab.entries) {
			add_wakers(entries, &slab, owner);
			owner->has_list = true;
			return;
		}
		slab = now;
	}
}

/* async-executor has a slab with a waker of each task. */
static void find_wakers(const struct resident_memory *memory, uint64_t address, const uint64_t *words,
			struct owner *owner, struct addresses *leads)
{
	for (size_t i = 0; i + SLAB_WORDS <= OWNER_WORDS; i++) {
		struct slab slab;
		if (is_slab(words + i, &slab))
			read_slab(memory, address + i * WORD, slab, owner);
	}
	MAP_FOR (entry, &owner->wakers)
		add_leads(&entry->key, 1, leads);
}

static const struct owner *owner_of(struct task_lists *lists, const struct header *header, struct addresses *leads)
{
	const struct resident_memory *memory = lists->headers->memory;
	bool is_new;
	struct owner *owner = &owners_insert(&lists->owners, header->owner, &is_new)->value;
	uint64_t words[OWNER_WORDS];
	if (!is_new || !resident_read(memory, header->owner, words, OWNER_WORDS))
		return owner;
	if (header->kind->links_offset)
		find_shards(memory, words, owner, leads);
	else
		find_wakers(memory, header->owner, words, owner, leads);
	return owner;
}

static bool points_back(const struct headers *headers, const struct header *header, const uint64_t *links, int side)
{
	struct header neighbour;
	uint64_t theirs[2];
	return links[side] && header_read(headers, links[side], &neighbour) && neighbour.owner == header->owner &&
	       resident_read(headers->memory, neighbour.address + neighbour.kind->links_offset, theirs, 2) == 2 &&
	       theirs[!side] == header->address;
}

/* New tasks go in at the head, so the tail stays where it is. */
static bool is_tail_of_shard(const struct headers *headers, const struct header *header, const struct owner *owner)
{
	VEC_FOR (shards, &owner->shards) {
		uint64_t words[SHARD_WORDS];
		uint64_t shard = shards->address + (header->id & (shards->count - 1)) * sizeof(words);
		resident_read(headers->memory, shard, words, SHARD_WORDS);
		bool is_lock_first = !is_pointer(words[0]);
		if (words[is_lock_first + 1] == header->address && !is_pointer(words[is_lock_first ? 0 : 2]))
			return true;
	}
	return false;
}

/* A queue nearby may have old pointers to the task too, but not beside the list's id, which each of its tasks has. */
static bool is_alone_in_list(const struct headers *headers, const struct header *header, bool *is_mentioned)
{
	uint64_t list_id, words[OWNER_WORDS];
	resident_read(headers->memory, header->address + header->kind->layout.vtable_offset + WORD, &list_id, 1);
	resident_read(headers->memory, header->owner, words, OWNER_WORDS);
	for (size_t i = 1; i < OWNER_WORDS; i++) {
		*is_mentioned |= words[i] == header->address;
		if (words[i] == header->address && words[i - 1] == header->address && is_near(words, i, list_id))
			return true;
	}
	return false;
}

/* Both links are cleared when a task leaves, and a copy of its bytes has no neighbour that points at it. */
static bool is_linked(const struct headers *headers, const struct header *header, const struct owner *owner,
		      struct addresses *leads)
{
	bool may_be = true;
	for (int attempt = 0; attempt < ATTEMPTS && may_be; attempt++) {
		uint64_t links[2];
		resident_read(headers->memory, header->address + header->kind->links_offset, links, 2);
		may_be = links[PREVIOUS] || links[NEXT];
		if (points_back(headers, header, links, NEXT) || points_back(headers, header, links, PREVIOUS) ||
		    (!links[NEXT] && is_tail_of_shard(headers, header, owner)) ||
		    (!may_be && is_alone_in_list(headers, header, &may_be))) {
			add_leads(links, 2, leads);
			return true;
		}
	}
	return false;
}

enum listing task_lists_check(struct task_lists *lists, const struct header *header, struct addresses *leads)
{
	const struct owner *owner = is_pointer(header->owner) ? owner_of(lists, header, leads) : NULL;
	if (!owner || !owner->has_list)
		return NO_LIST;
	if (header->kind->links_offset)
		return is_linked(lists->headers, header, owner, leads) ? LISTED : NOT_LISTED;
	return address_set_find(&owner->wakers, header->address) ? LISTED : NOT_LISTED;
}
