/*
 * Aggregations: a hash table that only grows, in one half of a buffer that the consumer swaps and empties.
 *
 * The consumer adds up whatever entries it finds, so the table is free to hold a key twice. That is why it needs no
 * lock: a firing that loses a race, or does not find its key soon, just makes another entry. Each aggregator has
 * entries of its own, so updates never contend. What does not fit goes on in aggregate_pages.c.
 */
#include "d/aggregate.h"

INLINE void *aggregates_at(u64 offset)
{
	return MAP_PLACE(aggregates, aggregates_mask, 4, offset);
}

INLINE struct aggregate_entry *entry_at(u64 offset)
{
	return MAP_PLACE(aggregates, aggregates_mask, CACHE_LINE, offset);
}

/* The two words of what find_entry() has found, or NULL if that was nothing. */
INLINE u64 *words_of(u64 found)
{
	if (!SETTING(page_limit) || !(found & IN_PAGE))
		return found ? entry_at(found)->words : NULL;
	struct aggregate_entry *entry = paged_entry_at(found);
	return entry ? entry->words : NULL;
}

INLINE u64 mix(u64 hash, u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/* The part of a key beyond SHORT_KEY_SIZE. */
struct tail {
	u64 key;
	u64 entry;
	u64 result;
};

LOOP_BODY(hash_word, u64 i, struct tail *tail)
{
	tail->result = mix(tail->result, *word_at(tail->key + 8 * i));
	return LOOP_NEXT;
}

LOOP_BODY(compare_word, u64 i, struct tail *tail)
{
	tail->result = *word_at(tail->key + 8 * i) ^ *(u64 *)aggregates_at(tail->entry + 8 * i);
	return tail->result ? LOOP_STOP : LOOP_NEXT;
}

NOINLINE u64 hash_long_key(u64 key, u64 size, u64 hash)
{
	struct tail tail = { .key = key + SHORT_KEY_SIZE, .result = hash };
	LOOP(size / 8 - SHORT_KEY_WORDS, hash_word, &tail);
	return tail.result;
}

NOINLINE u64 long_keys_differ(u64 key, u64 size, u64 entry, u64 hash)
{
	if (entry_at(entry)->hash != (u32)hash || entry_at(entry)->key_size != size)
		return true;
	struct tail tail = { .key = key + SHORT_KEY_SIZE,
			     .entry = entry + sizeof(struct aggregate_entry) + SHORT_KEY_SIZE };
	LOOP(size / 8 - SHORT_KEY_WORDS, compare_word, &tail);
	return tail.result;
}

INLINE u32 *chain_of(u64 half, u64 hash)
{
	return aggregates_at((half * CONSTANT(chain_count) + (hash & (CONSTANT(chain_count) - 1))) * sizeof(u32));
}

NOINLINE u64 add_entry(u64 key, u64 size, u64 half, u64 hash, u64 aggregator)
{
	u64 capacity = CONSTANT(half_capacity);
	u64 entry_size = aggregate_entry_size(size);
	u64 used = __sync_fetch_and_add((u64 *)&control()->aggregate_used[half & 1], entry_size);
	u64 offset = CONSTANT(halves_offset) + half * capacity + used;
	struct aggregate_entry *entry = entry_at(offset);
	if (used + entry_size > capacity / (SETTING(page_limit) ? 2 : 4))
		wake_consumer(true);
	if (used + entry_size > capacity) {
		if (used < capacity)
			entry->key_size = 0;
		return SETTING(page_limit) ? 0 : count_drop(DROP_AGGREGATION);
	}

	u32 *chain = chain_of(half, hash);
	u32 next = *(volatile u32 *)chain;
	*entry = (struct aggregate_entry){ next, size, hash, aggregator };
	bpf_probe_read_kernel(entry->key, copy_size(size < SHORT_KEY_SIZE ? SHORT_KEY_SIZE : size), memory_at(key));
	__sync_val_compare_and_swap(chain, next, (u32)offset);
	return offset;
}

INLINE u64 hash_short_key(const u64 *words)
{
	return mix(mix(mix(words[0], 0), words[1]), mix(words[2] + 1, 0) + words[3]);
}

INLINE u64 hash_for(u64 aggregator, u64 key_hash)
{
	return key_hash + aggregator * 0x4f1bbcdd;
}

/* A packed key shows where it ends, so for a short one the sizes need no comparing. */
INLINE u64 start_differs(const struct aggregate_entry *entry, const u64 *words)
{
	u64 difference = 0;
#pragma unroll
	for (int i = 0; i < SHORT_KEY_WORDS; i++)
		difference |= entry->key[i] ^ words[i];
	return difference;
}

/* The offset of the aggregator's entry for the key, or a place in a page, or 0 if there is no room. */
INLINE u64 search_entry(u64 key, u64 size, u64 half, u64 aggregator)
{
	u64 key_hash = hash_short_key(word_at(key));
	if (is_long(size))
		key_hash = hash_long_key(key, size, key_hash);
	u64 hash = hash_for(aggregator, key_hash);

	u64 offset = *chain_of(half, hash);
#pragma nounroll
	for (int i = 0; i < LONGEST_CHAIN && offset; i++) {
		const struct aggregate_entry *entry = entry_at(offset);
		if (!(start_differs(entry, word_at(key)) | (entry->aggregator ^ aggregator)) &&
		    !(is_long(size) && long_keys_differ(key, size, offset, hash)))
			return offset;
		offset = entry->next;
	}
	u64 added = add_entry(key, size, half, hash, aggregator);
	return added || !SETTING(page_limit) ? added : find_paged_entry(key, size, half, key_hash);
}

NOINLINE u64 find_entry(u64 key, u64 size, u64 half, u64 firing)
{
	return search_entry(key, size, half, firing_at(firing)->aggregator);
}

INLINE u64 current_half(void)
{
	return control()->aggregate_swaps & 1;
}

INLINE u64 *recent_entry(u64 firing, const struct aggregate_key *key)
{
	return &firing_at(firing)->recent_entries[pinned(key->aggregation + key->bucket) & (RECENT_ENTRIES - 1)];
}

/* Leaves the entry among the frame's recent ones, which generated code may try first. */
NOINLINE u64 aggregate_add(u64 key, u64 size, u64 value, u64 firing)
{
	u64 swaps = control()->aggregate_swaps, aggregator = firing_at(firing)->aggregator;
	u64 found = search_entry(key, size, swaps & 1, aggregator);
	if (found && !(found & IN_PAGE) && !(aggregator & AGGREGATOR_SHARED)) {
		entry_at(found)->words[0] += value;
		if (!is_long(size))
			*recent_entry(firing, memory_at(key)) = swaps << 32 | found;
		return 0;
	}
	u64 *words = words_of(found);
	if (words)
		__sync_fetch_and_add(&words[0], value);
	return 0;
}

/* False, with a drop counted, if other firings kept getting in the way. */
INLINE bool raise_to(u64 *highest, u64 value)
{
#pragma nounroll
	for (int i = 0; i < MOST_RETRIES; i++) {
		u64 seen = *(volatile u64 *)highest;
		if (seen >= value || __sync_val_compare_and_swap(highest, seen, value) == seen)
			return true;
	}
	count_drop(DROP_AGGREGATION);
	return false;
}

NOINLINE u64 aggregate_raise(u64 key, u64 size, u64 value, u64 firing)
{
	u64 *words = words_of(find_entry(key, size, current_half(), firing));
	if (words)
		raise_to(&words[0], value);
	return 0;
}

INLINE void add_sample(u64 *words, u64 value)
{
	__sync_fetch_and_add(&words[0], value);
	__sync_fetch_and_add(&words[1], 1);
}

NOINLINE u64 aggregate_average(u64 key, u64 size, u64 value, u64 firing)
{
	u64 *words = words_of(find_entry(key, size, current_half(), firing));
	if (words)
		add_sample(words, value);
	return 0;
}

NOINLINE u64 aggregate_deviation(u64 key, u64 size, s64 value, u64 firing)
{
	u64 half = current_half();
	u64 *sums = words_of(find_entry(key, size, half, firing));
	if (!sums)
		return 0;
	((struct aggregate_key *)memory_at(key))->bucket = BUCKET_OF_SQUARES;
	u64 *squares = words_of(find_entry(key, size, half, firing));
	if (!squares)
		return 0;
	add_sample(sums, value);

	u64 magnitude = value < 0 ? -(u64)value : (u64)value;
	u64 low = (u32)magnitude;
	u64 high = magnitude >> 32;
	u64 square_low = magnitude * magnitude;
	u64 square_high = high * high + ((low * high + (low * low >> 33)) >> 31);
	u64 before = __sync_fetch_and_add(&squares[0], square_low);
	__sync_fetch_and_add(&squares[1], square_high + (before + square_low < before));
	return 0;
}

/* It branches only on the upper half, which the values of one histogram mostly agree on having or not. */
INLINE u64 bit_length(u64 value)
{
	const u64 lengths_below_16 = 0x4444444433332210;
	u64 bits = 0;
	if (value >> 32) {
		value >>= 32;
		bits = 32;
	}
#pragma unroll
	for (u64 step = 16; step >= 4; step /= 2) {
		u64 shift = step & (u64)((s64)pinned((1ULL << step) - 1 - value) >> 63);
		value >>= shift;
		bits += shift;
	}
	return bits + (lengths_below_16 >> 4 * value & 0xf);
}

/* Values that agree in their leading bits share a bucket, which keeps their count and the highest of them. */
NOINLINE u64 aggregate_percentile(u64 key, u64 size, s64 value, u64 firing)
{
	u64 sign = value >> 63;
	u64 magnitude = value ^ sign;
	u64 shift = bit_length(magnitude >> PERCENTILE_BITS);
	u64 bucket = (shift << (PERCENTILE_BITS - 1)) + (magnitude >> shift);
	((struct aggregate_key *)memory_at(key))->bucket = PERCENTILE_ZERO_BUCKET + (bucket ^ sign);
	u64 *words = words_of(find_entry(key, size, current_half(), firing));
	if (words && raise_to(&words[0], value ^ MAXIMUM_MASK))
		__sync_fetch_and_add(&words[1], 1);
	return 0;
}

NOINLINE u64 quantize_bucket(s64 value)
{
	u64 sign = value >> 63;
	u64 magnitude = (value ^ sign) - sign;
	/* The most negative value shares the lowest bucket. */
	magnitude -= magnitude >> 63;
	return QUANTIZE_ZERO_BUCKET + ((bit_length(magnitude) ^ sign) - sign);
}

NOINLINE u64 lquantize_bucket(s64 value, s64 base, u64 step, u64 levels)
{
	return value < base ? 0 : 1 + at_most(((u64)value - base) / step, levels);
}

/* `lowest` is the factor to the power of the lowest magnitude. */
NOINLINE u64 llquantize_bucket(s64 value, u64 factor, s64 lowest, u64 magnitudes, u64 steps)
{
	if (value < lowest)
		return 0;
	u64 bucket = 1;
	u64 start = lowest;
#pragma nounroll
	for (u64 i = 0; pinned(i) < 63 && i < magnitudes; i++) {
		u64 end = start * factor;
		u64 count = at_most(end, steps);
		if ((u64)value < end)
			return bucket + (value - start) / (end / count);
		bucket += count - count / factor;
		start = end;
	}
	return bucket;
}
