/* The maps that all programs of a session share (src/abi/memory.h), sized to what the script needs. */
#pragma once

#include "abi/firing.h"
#include "abi/link.h"
#include "abi/memory.h"
#include "base/table.h"
#include "d/compile/compile.h"
#include "trace/session/dynamic.h"

/* A one-element array that is mapped here too. */
struct shared_array {
	int fd;
	char *data; /* NULL until it is made. */
	size_t size;
	uint64_t mask;
};

/* Each field is the link constant of the same name. Offsets are in the memory map unless they say otherwise. */
struct layout {
	uint64_t cpu_count;	     /* Possible ones. Only a few bytes may be spent on each. */
	uint64_t online_count;	     /* When tracing started. */
	uint64_t cpu_indexes_offset; /* See index_cpus(). 0 if every possible CPU is online. */
	uint64_t strsize, only_cpu_plus_one, largest_copy, globals_end, drops_offset, zeros_offset;
	uint64_t nspec, specsize, speculations_offset;
	uint64_t frames_offset, frame_size, pool_size;
	uint64_t token_offset, scratch_offset, scratch_size; /* In a frame. */
	uint64_t searches_offset; /* Of sweep_orphans(), and then of thread_freed() on each CPU. */
	uint64_t ring_size;
	uint64_t chain_count, halves_offset, half_capacity, has_long_keys; /* Of the aggregates map. */
	uint64_t page_limit, chain_pages; /* Of the map that it overflows into. A limit of 0 if there is none. */
};

struct maps {
	struct link_resolver resolver;
	const struct compiled_script *script;
	struct layout layout;
	struct shared_array memory;
	struct shared_array aggregates;
	struct dynamic_space *dynamic; /* NULL if the script has no dynamic variable. */
	bool is_brief;
	struct table others; /* Descriptors by link symbol: the ring, and hash maps. */
};

/* `is_brief` says that only BEGIN and END will fire, which needs little of anything. */
MUST_USE struct error *maps_init(struct maps *maps, const struct compiled_script *script,
				 const struct d_options *options, bool is_brief);
void maps_deinit(struct maps *maps);
/* -1 if no program has asked for it. */
int maps_fd(const struct maps *maps, const char *symbol);

/* Offsets up to `size` can be masked, and `slack` more bytes read from there. */
MUST_USE struct error *shared_array_init(struct shared_array *array, const char *name, uint64_t size, uint64_t slack);
void shared_array_deinit(struct shared_array *array);

static inline volatile struct control *maps_control(const struct maps *maps)
{
	return (struct control *)maps->memory.data;
}
