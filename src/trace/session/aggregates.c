#include "trace/session/aggregates.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "trace/session/leases.h"

static struct aggregate_value value_of(enum aggregation_kind kind, uint32_t bucket, const uint64_t words[2])
{
	if (kind == AGGREGATE_STDDEV && bucket == BUCKET_OF_SQUARES)
		return (struct aggregate_value){ .squares = { words[0], words[1] } };
	bool keeps_highest = kind == AGGREGATE_MAX || kind == AGGREGATE_PERCENTILE;
	uint64_t mask = kind == AGGREGATE_MIN ? MINIMUM_MASK : keeps_highest ? MAXIMUM_MASK : 0;
	return (struct aggregate_value){ .count = (int64_t)words[1], .value = (int64_t)(words[0] ^ mask) };
}

static struct error *hand_over(const struct program *program, const struct aggregate_entry *entry,
			       struct consumer *consumer)
{
	struct aggregate_key key;
	memcpy(&key, entry->key, sizeof(key));
	if (key.aggregation >= program->aggregations.count)
		return error_new("a store through a pointer has overwritten the key of an aggregation");
	enum aggregation_kind kind = program->aggregations.items[key.aggregation]->kind;
	const struct aggregate_update update = {
		.aggregation = key.aggregation,
		.bucket = key.bucket,
		.keys = entry->key + 1,
		.keys_size = entry->key_size - sizeof(key),
		.value = value_of(kind, key.bucket, entry->words),
	};
	return consumer->aggregate(consumer, &update);
}

static struct error *hand_over_page(const struct program *program, const char *page, struct consumer *consumer)
{
	for (uint64_t at = 0; at < AGGREGATE_PAGE_SIZE;) {
		const struct aggregate_entry *entry = (const void *)(page + at);
		if (entry->key_size)
			TRY(hand_over(program, entry, consumer));
		at += aggregate_entry_size(entry->key_size);
	}
	return NULL;
}

/* Gives each page back to the kernel as it is read. */
static struct error *drain_pages(const struct maps *maps, uint32_t half, struct consumer *consumer)
{
	volatile uint64_t *lines = &maps_control(maps)->aggregate_page_lines[half];
	if (!*lines)
		return NULL;
	const struct layout *layout = &maps->layout;
	int fd = maps_fd(maps, "aggregate_pages");
	/* The last is the one that was asked for early. */
	uint64_t last = MIN(layout->chain_pages + *lines / PAGE_LINES + 1, layout->page_limit);
	for (uint64_t number = 0; number <= last; number++) {
		uint32_t key = aggregate_page_key(half, number);
		_Alignas(struct aggregate_entry) char page[AGGREGATE_PAGE_SIZE];
		if (bpf_map_lookup_and_delete_elem(fd, &key, page) == 0) {
			if (number >= layout->chain_pages)
				TRY(hand_over_page(maps->script->script.program, page, consumer));
		} else if (errno != ENOENT) {
			return error_errno(errno, "failed to read the aggregations");
		}
	}
	*lines = 0;
	return NULL;
}

struct error *aggregates_drain(const struct maps *maps, struct consumer *consumer)
{
	volatile struct control *control = maps_control(maps);
	const struct layout *layout = &maps->layout;
	uint32_t half = control->aggregate_swaps & 1;
	if (!maps->aggregates.data || !control->aggregate_used[half])
		return NULL;
	control->aggregate_swaps = control->aggregate_swaps + 1 ?: FIRST_SWAP;
	leases_wait(maps, WAIT_FOREVER);

	uint32_t *chains = (uint32_t *)maps->aggregates.data + half * layout->chain_count;
	const char *at = maps->aggregates.data + layout->halves_offset + half * layout->half_capacity;
	const char *end = at + MIN(control->aggregate_used[half], layout->half_capacity);
	while (at < end) {
		const struct aggregate_entry *entry = (const void *)at;
		if (!entry->key_size)
			break;
		TRY(hand_over(maps->script->script.program, entry, consumer));
		chains[entry->hash & (layout->chain_count - 1)] = 0;
		at += aggregate_entry_size(entry->key_size);
	}
	TRY(drain_pages(maps, half, consumer));
	control->aggregate_used[half] = 0;
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return NULL;
}
