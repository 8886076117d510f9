/* The lists in which executors keep their live tasks. Only these can tell a task from the remains of one. */
#pragma once

#include "trace/provider/async/parked/headers.h"

/* An array of linked lists, among which tasks are divided by their ids. */
struct shards {
	uint64_t address;
	uint64_t count;
};

/* What a task's owner_offset points to. */
struct owner {
	bool has_list;
	VEC(struct shards) shards; /* All that might be. */
	struct address_set wakers; /* The tasks whose wakers it held when it was read. */
};

DEFINE_MAP(owners, uint64_t, struct owner, map_hash_bytes, map_equal_bytes);

struct task_lists {
	const struct headers *headers;
	struct owners owners;
};

/* It can be used again, and then reads the owners afresh. */
void task_lists_deinit(struct task_lists *lists);

enum listing { LISTED, NOT_LISTED, NO_LIST };

/* Adds to `leads`, unless that is NULL, the addresses at which the lists may have other tasks. */
enum listing task_lists_check(struct task_lists *lists, const struct header *header, struct addresses *leads);
