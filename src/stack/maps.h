/* The BPF maps of the stack walk, and the link symbols through which bpf/stack finds them. */
#pragma once

#include "abi/link.h"
#include "abi/stack.h"

enum stack_map {
	MAP_SHARED_STATE,
	MAP_SCRATCH,
	MAP_RING,
	MAP_FILES,
	MAP_BLOCKS,
	MAP_DEDUCED,
	MAP_COPIES,
	STACK_MAP_COUNT
};

/* Enough for 16 million rows, in 100 MiB. Memory is taken only as tables are loaded. */
enum { MAX_TABLE_BLOCKS = 1 << 16, MAX_TABLE_FILES = 1 << 13 };

struct stack_maps {
	struct link_resolver resolver;
	size_t ring_size;
	size_t capacity; /* The frames that a walk in the kernel has room for. */
	size_t slots;
	int fds[STACK_MAP_COUNT];
	struct stack_shared *shared; /* NULL until a program has been linked that needs the maps. */
};

void stack_maps_init(struct stack_maps *maps, size_t ring_size, size_t capacity);
void stack_maps_deinit(struct stack_maps *maps);
