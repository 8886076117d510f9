/*
 * A process set is the processes that the provider field of a description speaks of, and the modules that they have.
 * It is one process; that and its descendants, when children are followed; or every process.
 */
#pragma once

#include "stack/spaces.h"
#include "system/kernel/closer.h"
#include "trace/provider/provider.h"
#include "trace/provider/user/traps.h"

enum { EVERY_PROCESS = 0 };

struct attached_batch {
	const struct batch *batch;
	size_t site_count;
};

/* One that a hook will close. */
struct lent_link {
	struct hook *hook;
	int fd;
};

struct set_member {
	pid_t pid; /* The set of every process has one member, EVERY_PROCESS. */
	struct module_list modules;
	bool is_newcomer; /* It came after the set was first read. */
	bool has_lost_first_thread;
	bool has_changed; /* Since probes were last attached to it. */
	VEC(struct attached_batch) attached;
	struct int_list links; /* Closed when the process ends. */
	VEC(struct lent_link) lent_links;

	/* For late.c. */
	bool is_unannounced; /* It was forked while tracing, and has not been held. */
	uint32_t serial;
	struct {
		bool is_needed;
		size_t judged_count;  /* How many of its modules have been asked that. */
		size_t trapped_count; /* How many have their traps. */
	} traps[TRAP_GROUPS];
};

struct process_set {
	struct process_sets *all;
	pid_t pid;
	VEC(struct set_member *) members;
	struct module_list modules; /* Only grows. */
	size_t first_new;	    /* The modules before this one need not be matched again. */
	size_t matched_count;	    /* How many there were at the last refresh. */
	size_t ended_unannounced_count;
	struct module_list newcomers_modules; /* All that those have had. */
	struct module_list later_modules;     /* What the other members have loaded since the set was first read. */
	bool has_been_read;
	bool is_judged_for_shadow_stack; /* For leeway.c. */
};

struct process_sets {
	struct provider_host *host;
	struct modules modules;
	VEC(struct process_set *) list;
	struct spaces *spaces;
	struct closer *closer;
	struct watch *watch; /* NULL until tracing starts, and if nothing can change. */
};

void process_sets_init(struct process_sets *sets, struct provider_host *host);
void process_sets_deinit(struct process_sets *sets);

/* Finds or makes the set, but looks at no process. */
struct process_set *process_sets_get(struct process_sets *sets, pid_t pid);
/* Learns the modules of its processes, unless that has been done. Of every process, only those with USDT probes. */
MUST_USE struct error *process_set_read(struct process_set *set);
bool process_set_is_launched(const struct process_set *set);
bool process_set_is_one_process(const struct process_set *set);
/* NULL if the process is not in the set. */
struct set_member *process_set_member(const struct process_set *set, pid_t pid);
/* A child's links are closed when it ends, and those of the set's own process with the hook's. */
void process_set_keep_links(const struct process_set *set, struct set_member *member, struct hook *hook,
			    const struct int_list *links);
/* Closes them all, so that all is attached anew. With `waits`, none fires once this has returned. */
void process_set_drop_links(const struct process_set *set, struct set_member *member, bool waits);

/* Starts to follow changes, if there can be any that matter. `fd` is readable when there are some, or is -1. */
MUST_USE struct error *process_sets_watch(struct process_sets *sets, int *fd);
/* Takes in the changes. True if a set has new modules. */
bool process_sets_refresh(struct process_sets *sets);

/* What the process has added to the module's addresses. */
MUST_USE bool process_sets_find_bias(struct process_sets *sets, pid_t pid, const struct module *module, uint64_t *bias);
/* Which module's code the process has at `address` now, and the module's own address for it. */
MUST_USE bool process_sets_find_code(struct process_sets *sets, pid_t pid, uint64_t address, struct module **module,
				     uint64_t *out);
/* Adds the mappings of the module's code, if the process has put memory of its own in the place of any. */
void process_sets_find_moved(struct process_sets *sets, pid_t pid, const struct module *module,
			     struct mapping_list *out);
/* Adds every process that has the module. */
void process_sets_find_users(struct process_sets *sets, const struct module *module, struct int_list *out);
