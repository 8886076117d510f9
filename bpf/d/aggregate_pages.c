/*
 * The part of the aggregation table that costs memory only as it fills. The kernel allocates its pages on the spot, so
 * nothing here waits for the consumer. It is slower than the first part, which the busiest keys are likely to have
 * reached, and so CPUs share its entries.
 *
 * With interrupts off, only a page or two can be had for a whole firing. So pages of entries are asked for early, and
 * an entry whose chain has no page yet is left out of it. That only makes a duplicate later.
 */
#include "d/aggregate.h"

enum { CHAINS_IN_PAGE = AGGREGATE_PAGE_SIZE / sizeof(u32) };
/* After one that would cross the end of a page, the next of this size is sure to fit. */
enum { MOST_LINES = PAGE_LINES / 2 };

/* A failure shows when the page is looked for. */
NOINLINE u64 want_page(u64 page_key)
{
	u32 key = page_key;
	if (!page_at(key))
		bpf_map_update_elem(MAP(aggregate_pages), &key, MAP_VALUE(char, zero_page), BPF_NOEXIST);
	return 0;
}

INLINE u32 chain_page(u64 half, u64 hash)
{
	return aggregate_page_key(half, (hash >> 32) % CONSTANT(chain_pages));
}

INLINE u32 *paged_chain_of(u64 half, u64 hash)
{
	u32 *page = (u32 *)page_at(chain_page(half, hash));
	return page ? page + at_most((u32)hash % CHAINS_IN_PAGE, CHAINS_IN_PAGE - 1) : NULL;
}

/* Takes lines that are all in one page. Returns their place, or 0. */
NOINLINE u64 take_lines(u64 half, u64 count)
{
#pragma nounroll
	for (int i = 0; i < MOST_RETRIES; i++) {
		u64 first = __sync_fetch_and_add((u64 *)&control()->aggregate_page_lines[half & 1], count);
		u64 page = CONSTANT(chain_pages) + first / PAGE_LINES;
		if (page >= CONSTANT(page_limit))
			break;
		if (first % PAGE_LINES + count <= PAGE_LINES)
			return (u64)aggregate_page_key(half, page) << LINE_BITS | first % PAGE_LINES;
	}
	return 0;
}

/* The verifier bounds a copy by its largest offset and size together, so the key goes a word at a time. */
struct key_words {
	u64 key;
	u64 place;
	u64 difference;
};

INLINE u64 *paged_key_word(u64 place, u64 i)
{
	char *page = page_at((u32)place >> LINE_BITS);
	u64 offset = place % (1 << LINE_BITS) * CACHE_LINE + sizeof(struct aggregate_entry) + 8 * i;
	return page ? (u64 *)page + at_most(offset / 8, AGGREGATE_PAGE_SIZE / 8 - 1) : NULL;
}

LOOP_BODY(store_paged_word, u64 i, struct key_words *words)
{
	u64 *word = paged_key_word(words->place, SHORT_KEY_WORDS + i);
	if (word)
		*word = *word_at(words->key + SHORT_KEY_SIZE + 8 * i);
	return LOOP_NEXT;
}

LOOP_BODY(compare_paged_word, u64 i, struct key_words *words)
{
	const u64 *word = paged_key_word(words->place, SHORT_KEY_WORDS + i);
	words->difference = word ? *word ^ *word_at(words->key + SHORT_KEY_SIZE + 8 * i) : 1;
	return words->difference ? LOOP_STOP : LOOP_NEXT;
}

INLINE u64 add_paged_entry(u64 key, u64 size, u64 half, u64 hash)
{
	u64 lines = aggregate_entry_size(size) / CACHE_LINE;
	u32 place = lines <= MOST_LINES ? take_lines(half, lines) : 0;
	if (!place)
		return count_drop(DROP_AGGREGATION);
	want_page(place >> LINE_BITS);
	want_page((place >> LINE_BITS) + aggregate_page_key(0, 1));
	want_page(chain_page(half, hash));
	struct aggregate_entry *entry = paged_entry_at(place);
	if (!entry)
		return count_drop(DROP_AGGREGATION);

	entry->key_size = size;
	entry->hash = hash;
	__builtin_memcpy(entry->key, word_at(key), SHORT_KEY_SIZE);
	if (is_long(size)) {
		struct key_words words = { .key = key, .place = place };
		LOOP(size / 8 - SHORT_KEY_WORDS, store_paged_word, &words);
	}
	u32 *chain = paged_chain_of(half, hash);
	if (chain) {
		u32 next = entry->next = *(volatile u32 *)chain;
		__sync_val_compare_and_swap(chain, next, place);
	}
	return IN_PAGE | place;
}

/* The first entry of the chain that has this hash, or 0. */
NOINLINE u64 search_paged_chain(u64 half, u64 hash)
{
	const u32 *chain = paged_chain_of(half, hash);
	u32 place = chain ? *chain : 0;
#pragma nounroll
	for (int i = 0; i < LONGEST_CHAIN && place; i++) {
		const struct aggregate_entry *entry = paged_entry_at(place);
		if (!entry)
			break;
		if (entry->hash == (u32)hash)
			return place;
		place = entry->next;
	}
	return 0;
}

NOINLINE u64 find_paged_entry(u64 key, u64 size, u64 half, u64 hash)
{
	struct key_words words = { .key = key, .place = search_paged_chain(half, hash), .difference = 1 };
	const struct aggregate_entry *entry = words.place ? paged_entry_at(words.place) : NULL;
	if (entry) {
		words.difference = entry->key_size ^ size;
#pragma unroll
		for (int i = 0; i < SHORT_KEY_WORDS; i++)
			words.difference |= entry->key[i] ^ word_at(key)[i];
		if (!words.difference && is_long(size))
			LOOP(size / 8 - SHORT_KEY_WORDS, compare_paged_word, &words);
	}
	return words.difference ? add_paged_entry(key, size, half, hash) : IN_PAGE | (u32)words.place;
}
