/* What the kernel spends on a hit of a uprobe, outside the BPF program. Only a script with `pausetime` needs it. */
#pragma once

#include <pthread.h>

#include "abi/pause.h"
#include "trace/provider/provider.h"

struct instruction;
struct module;

/* A hit in the target can cost one part in this many more or less than dowse's own: its CPU and caches differ. */
enum { HIT_UNLIKENESS = 3 };

/* Zeroed, it has made nothing yet. */
struct cost_meter {
	int clock_map;
	int cost_map;
	volatile struct hit_costs *shared;
	int file; /* Of the stubs. */
	char *stubs;
	uint32_t kinds; /* A bit for each enum hit_kind whose stub has a uprobe. */
	bool has_failed;

	pthread_t thread;
	int stop_event; /* 0 unless the thread runs. */
	struct measurements {
		uint64_t count, total_ns;
		uint64_t change_ns; /* The sum of the changes from each to the next. */
	} measured[HIT_KINDS];
	struct table kinds_by_function;
};

enum hit_kind hit_kind_of(const struct instruction *instruction);
enum hit_kind hit_kind_at(const struct module *module, uint64_t address);

/* The link symbols of bpf/provider/pause.h. */
MUST_USE struct error *hit_costs_resolve(struct cost_meter *meter, struct provider_context *context, const char *name,
					 struct link_value *out);
/* Before the hook is attached: measures these kinds of hit, now and until hit_costs_stop(). It warns if it cannot. */
void hit_costs_measure(struct cost_meter *meter, struct hook *hook, int program, uint32_t kinds);
void hit_costs_stop(struct cost_meter *meter);
/* For user_hit_doubt(). */
void hit_costs_note_site(struct cost_meter *meter, const struct probe *probe, enum hit_kind kind);
uint64_t hit_costs_doubt(const struct cost_meter *meter, const struct probe *probe);
void hit_costs_deinit(struct cost_meter *meter);
