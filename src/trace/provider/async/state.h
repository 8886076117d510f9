/* What the async provider's own files share. */
#pragma once

#include "abi/async_table.h"
#include "trace/provider/async/model.h"
#include "trace/provider/async/tasks.h"
#include "trace/provider/user/sites.h"
#include "trace/session/maps.h"

/* The tasks of one module in one set of processes. All their sites are enabled together. */
struct task_group {
	struct process_set *set;
	struct module_tasks *tasks;
	struct hook *hook;
	const struct probe *probe; /* The first that was enabled. The sites are in its name. */
	uint32_t first_kind;	   /* The number of the model's first. */
};

struct numbered_kind {
	const struct task_kind *kind;
	struct kind_row row;
};

enum task_map {
	MAP_TASKS,
	MAP_THREADS,
	MAP_VTABLES,
	MAP_SERIALS,
	MAP_PROCESSES,
	MAP_OLDER_POLLS,
	MAP_BLOCK_ON_WAKERS,
	TASK_MAPS
};

struct async_tasks {
	struct provider_context *context;
	struct table modules; /* To each one's module_tasks. */
	VEC(struct task_group) groups;
	VEC(struct numbered_kind) kinds; /* By number, less one. */
	struct chains *chains;
	bool wants_chains;
	bool has_told_of_types;

	int maps[TASK_MAPS];	/* Each is 0 until it is made. */
	struct table kind_maps; /* By hook. */
	struct shared_array counters;
	uint64_t began_at;
	uint64_t ended_at;
};

/* places.c: adds the group's sites to its hook. */
void places_add(const struct task_group *group);

/* table.c */
/* Adds the hooks that end a process's tasks. */
void task_table_watch_processes(struct provider_context *context, struct hook_list *hooks);
void task_table_deinit(struct async_tasks *tasks);
