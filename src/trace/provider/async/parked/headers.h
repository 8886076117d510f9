/* What looks like the header of a task, in a process's memory. */
#pragma once

#include "base/map.h"
#include "binary/object/instruction.h"
#include "system/process/resident.h"
#include "trace/provider/async/instances.h"

DEFINE_MAP(address_set, uint64_t, struct map_no_value, map_hash_bytes, map_equal_bytes);
DEFINE_MAP(kinds_by_vtable, uint64_t, uint32_t, map_hash_bytes, map_equal_bytes);

struct headers {
	const struct resident_memory *memory;
	const struct task_model *model;
	struct kinds_by_vtable kinds; /* By the process's addresses. */
	uint64_t first_vtable;
	uint64_t last_vtable;
};

struct header {
	uint64_t address;
	const struct task_kind *kind;
	uint64_t state;
	uint64_t id; /* These two are 0 if its kind has none. */
	uint64_t owner;
};

void headers_init(struct headers *headers, const struct resident_memory *memory, const struct task_model *model,
		  uint64_t bias);
void headers_deinit(struct headers *headers);

/* Adds the address of each header among the words, unless they show that its task has ended. */
void headers_spot(const struct headers *headers, uint64_t address, const uint64_t *words, size_t count,
		  struct addresses *out);
/* Fails unless there is a kind's vtable at the right place. The task may be long gone. */
MUST_USE bool header_read(const struct headers *headers, uint64_t address, struct header *out);
/* Whether a task that has not ended can be in its state. */
bool header_seems_live(const struct header *header);
