/*
 * Thread-local variables and associative arrays. An absent one reads as zero.
 *
 * An entry is complete before it enters the list, and is held while its value is copied or changed, so no access ever
 * reaches another key's. A store into one that is being removed counts as having come just before that. A whole string
 * or struct is stored as a new entry that replaces the old, so that nobody reads half of each.
 */
#include "d/dynamic.h"

enum { UNROLLED_SUBSCRIPTS = 3 };

INLINE u64 mix(u64 hash, u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

struct hashing {
	u64 key;
	u64 hash;
};

LOOP_BODY(hash_key_word, u64 i, struct hashing *hashing)
{
	hashing->hash = mix(hashing->hash, *word_at(hashing->key + 8 * i));
	return LOOP_NEXT;
}

INLINE u64 hash_subscripts(u64 hash, u64 subscripts, u64 count)
{
	if (count > UNROLLED_SUBSCRIPTS) {
		struct hashing hashing = { .key = subscripts, .hash = hash };
		LOOP(count, hash_key_word, &hashing);
		return hashing.hash;
	}
	const u64 *words = word_at(subscripts);
#pragma unroll
	for (u64 i = 0; i < UNROLLED_SUBSCRIPTS && pinned(count) > i; i++)
		hash = mix(hash, words[i]);
	return hash;
}

/* Completes the key, and returns its hash. The seed keeps a target from choosing keys that collide. */
NOINLINE u64 search_begin(u64 offset, u64 key_size, u64 value_size)
{
	struct dynamic_search *search = search_at(offset);
	search->key_size = key_size;
	search->previous = search->unused = 0;
	/* Each part is loaded as it was stored, and the whole stored as it will be loaded, or the CPU would stall. */
	volatile struct dynamic_key *key = key_of(search);
	u64 start = (key->variable | size_class_of(NODE_WORDS + (key_size + value_size) / 8)) << 32 | key->owner;
	*(volatile u64 *)key = start;
	u64 hash = mix(CONSTANT(dynamic_seed), start);
	u64 subscripts = offset + sizeof(*search) + sizeof(*key);
	hash = SETTING(has_other_keys) ? hash_subscripts(hash, subscripts, (key_size - sizeof(*key)) / 8)
				       : mix(hash, *word_at(subscripts));
	hash = mix(hash, 0);
	search->order = (reverse_bits(hash) | 1) & LAST_ENTRY_ORDER;
	return search->hash = hash;
}

/* From here on, whatever searches is inlined: a search takes the three levels of calls that are left. */
INLINE u64 find(u64 search, u64 key_size, u64 value_size, enum list_action action)
{
	u64 hash = search_begin(search, key_size, value_size);
	return list_search(search, action, hash, search_at(search)->order, 0);
}

/* Returns the bucket in which the search should have started, if the caller is now to put it in the list. */
NOINLINE u64 bucket_claim(u64 hash)
{
	u32 mask = dynamic_header()->bucket_mask;
	u32 bucket = hash & (bucket_address(hash & mask) ? mask : mask / 2);
	u32 address = bucket_address(bucket);
	volatile struct dynamic_node *node = node_at(address);
	if (!address || node->uses != BUCKET_UNUSED || !SWAPS(&node->uses, BUCKET_UNUSED, BUCKET_CLAIMED))
		return 0;
	node->order = reverse_bits(bucket);
	return bucket;
}

NOINLINE u64 let_go(u64 search, u64 entry)
{
	entry_release(search_at(search), node_at(entry), entry);
	return 0;
}

/* With LIST_ADD, returns the entry of a rival who was quicker, held. Otherwise 0. */
INLINE u64 insert(u64 search, u64 fresh, enum list_action action)
{
	u32 hash = search_at(search)->hash, order = search_at(search)->order;
	u32 bucket = SETTING(is_brief) ? 0 : bucket_claim(hash);
	if (bucket && list_search(search, LIST_PASS, bucket, reverse_bits(bucket), bucket_address(bucket)))
		__sync_lock_test_and_set(&node_at(search_at(search)->found)->uses, BUCKET_READY);
	u64 entry = list_search(search, action, hash, order, fresh);
	if (action == LIST_REPLACE || entry == fresh)
		return 0;
	let_go(search, fresh);
	return entry;
}

INLINE bool has_no_thread(u64 search)
{
	return key_of(search_at(search))->owner == NO_THREAD;
}

/* For a value of at most READ_WORDS. Leaves it in the search, and returns its first word. */
NOINLINE u64 dynamic_load(u64 search, u64 key_size, u64 value_size)
{
	u64 entry = 0;
	if (!has_no_thread(search)) {
		entry = find(search, key_size, value_size, LIST_READ);
		entries_free(search);
	}
	if (!entry)
		__builtin_memset(search_at(search)->value, 0, sizeof(search_at(search)->value));
	return search_at(search)->value[0];
}

/* Returns whether there is a value. */
NOINLINE u64 dynamic_fetch(u64 search, u64 key_size, u64 to, u64 size)
{
	if (has_no_thread(search))
		return false;
	u64 entry = find(search, key_size, size, LIST_HOLD);
	if (entry) {
		bpf_probe_read_kernel(memory_at(to), within_entry(size),
				      (const void *)bytes_in_entry(node_at(entry), key_size));
		let_go(search, entry);
	}
	entries_free(search);
	return entry;
}

/*
 * Makes the whole value, or else writes only the part that has changed, so that threads may update different members.
 * `part` has the offset of that above its size.
 */
NOINLINE u64 dynamic_store(u64 search, u64 key_size, u64 value, u64 value_size, u64 part)
{
	/* thread_add() has counted the drop. */
	if (has_no_thread(search))
		return 0;
	u64 hash = search_begin(search, key_size, value_size);
	/* If there is no room for a replacement, the old entry will have to do. */
	bool may_tear = SETTING(has_wide_values) && part == value_size && value_size > sizeof(u64);
	u64 fresh = may_tear ? entry_new(search, value, value_size) : 0;
	enum list_action action = fresh ? LIST_REPLACE : LIST_ADD;
	u64 entry = fresh ? 0 : list_search(search, LIST_HOLD, hash, search_at(search)->order, 0);
	if (!entry && !fresh && !(fresh = entry_new(search, value, value_size)))
		count_drop(DROP_DYNAMIC);
	if (fresh)
		entry = insert(search, fresh, action);
	if (entry) {
		entry_write(entry, search_at(search)->key_size + (part >> 32), value + (part >> 32), (u32)part);
		let_go(search, entry);
	}
	return entries_free(search);
}

NOINLINE u64 dynamic_free(u64 search, u64 key_size, u64 value_size)
{
	if (has_no_thread(search))
		return 0;
	find(search, key_size, value_size, LIST_REMOVE);
	return entries_free(search);
}

/* A thread is known by its task's address: an exec can change its id, and every idle task has the id 0. */
INLINE void set_thread_key(u64 offset, u64 task)
{
	struct thread_search *search = (void *)search_at(offset);
	search->key = (struct dynamic_key){ 0 };
	search->task = task;
}

INLINE u64 find_thread(u64 offset, u64 task)
{
	set_thread_key(offset, task);
	return find(offset, THREAD_KEY_SIZE, CONSTANT(thread_size), LIST_READ);
}

/* Generated code does without these two for an entry in the first block. */
NOINLINE u64 thread_load(u64 thread, u64 offset)
{
	return thread == NO_THREAD ? 0 : *(volatile u64 *)bytes_in_entry(node_at(thread), THREAD_KEY_SIZE + offset);
}

NOINLINE u64 thread_store(u64 thread, u64 offset, u64 value)
{
	if (thread != NO_THREAD)
		*(volatile u64 *)bytes_in_entry(node_at(thread), THREAD_KEY_SIZE + offset) = value;
	return 0;
}

/* The entries that it owns can no longer be reached. They may be many, so they are left for a sweep. */
INLINE void remove_found_thread(u64 offset)
{
	struct dynamic_search *search = search_at(offset);
	u32 uses = SETTING(threads_own_entries) ? node_at(search->found)->uses / NODE_USE : 0;
	/* A rival may have removed it already, and given the new task at that address an entry. */
	list_search(offset, LIST_EXPIRE, search->hash, search->order, 0);
	if (!SETTING(threads_own_entries) || uses <= 1)
		return;
	__sync_fetch_and_add(&dynamic_header()->orphan_count, uses - 1);
	if (is_sweep_due(dynamic_header()))
		dynamic_wake_consumer();
}

INLINE u64 own_start_time(void)
{
	return TYPED_MEMBER(u64, bpf_get_current_task_btf(), task_struct, start_time);
}

NOINLINE u64 start_time_of(u64 task)
{
	return task ? KERNEL_MEMBER(u64, task, task_struct, start_time) : own_start_time();
}

INLINE volatile u64 *hint_for(u64 task)
{
	return &dynamic_header()->thread_hints[pinned(task * 0x9e3779b97f4a7c15ULL) >> (64 - THREAD_HINT_BITS)];
}

/*
 * Sets the firing's `thread` if that takes no search, and returns whether it has. An entry whose link has not changed
 * since its hint was left has been in the list all that time, and so under one key.
 */
NOINLINE u64 thread_recall(u64 offset)
{
	struct firing *firing = firing_at(offset);
	if (SETTING(is_brief) || firing->task)
		return false;
	u64 task = bpf_get_current_task(), hint = *hint_for(task);
	firing->thread = NO_THREAD;
	if (!hint)
		return true;
	volatile struct dynamic_node *entry = node_at(hint);
	const volatile u64 *words = (volatile void *)(key_in(entry) + 1);
	if (words[0] != task || own_start_time() > words[1])
		return false;
	order_loads(&firing->laundry);
	if ((entry->link ^ hint) >> 32)
		return false;
	firing->thread = hint;
	return true;
}

/* Sets the firing's `thread`. The entry need not be held, since no task is freed in its own probe. */
NOINLINE u64 thread_find(u64 offset, u64 search)
{
	u64 subject = firing_at(offset)->task, task = subject ?: bpf_get_current_task();
	u64 entry = find_thread(search, task);
	/* thread_freed() misses some. A new task at that address started later, while an exec only goes back. */
	if (!SETTING(is_brief) && entry && start_time_of(subject) > search_at(search)->value[0]) {
		remove_found_thread(search);
		entry = 0;
	}
	entries_free(search);
	firing_at(offset)->thread = entry ?: NO_THREAD;
	if (!SETTING(is_brief) && entry)
		*hint_for(task) = (node_at(entry)->link & -LINK_CHANGE) | entry;
	return 0;
}

/* Gives an entry to a thread that has been found to have none. */
NOINLINE u64 thread_add(u64 offset, u64 search, u64 is_needed)
{
	if (firing_at(offset)->thread != NO_THREAD || !is_needed)
		return 0;
	u64 subject = firing_at(offset)->task, task = subject ?: bpf_get_current_task();
	set_thread_key(search, task);
	search_begin(search, THREAD_KEY_SIZE, CONSTANT(thread_size));
	u64 fresh = entry_new(search, CONSTANT(zeros_offset), CONSTANT(thread_size));
	if (!fresh)
		return count_drop(DROP_DYNAMIC);
	if (!SETTING(is_brief)) {
		thread_store(fresh, 0, start_time_of(subject));
		/* It leads to no entry, but must be there before this one is. */
		*hint_for(task) = LINK_REMOVED;
	}
	u64 rival = insert(search, fresh, LIST_ADD);
	if (SETTING(has_elements) && rival)
		let_go(search, rival);
	entries_free(search);
	firing_at(offset)->thread = search_at(search)->found ?: NO_THREAD;
	return 0;
}

INLINE u64 own_search(u64 index)
{
	return CONSTANT(searches_offset) + index * sizeof(struct thread_search);
}

/* sched_process_free(task), which comes after the last probe about the task, also after its last switch. */
int thread_freed(struct bpf_raw_tracepoint_args *ctx)
{
	u64 search = own_search(1 + bpf_get_smp_processor_id());
	if (find_thread(search, ctx->args[0]))
		remove_found_thread(search);
	entries_free(search);
	return 0;
}

/* For the consumer to run, with the first and the last order of a slice of the list. */
int sweep_orphans(struct bpf_raw_tracepoint_args *ctx)
{
	list_search(own_search(0), LIST_PASS, reverse_bits(ctx->args[0]), ctx->args[1], 0);
	entries_free(own_search(0));
	return 0;
}
