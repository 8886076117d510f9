/*
 * Probes in programs: the pid provider, USDT and async. They are one provider to the rest of dowse, since they share
 * the processes, the modules and the uprobes.
 */
#pragma once

#include "trace/provider/user/functions.h"
#include "trace/provider/user/hit_costs.h"
#include "trace/provider/user/landings.h"
#include "trace/provider/user/late.h"

/* Where a description looks for probes. */
struct place {
	struct process_set *set;
	struct module *module;
	const char *path; /* If the description names the file: then it need not be mapped yet. Else NULL. */
};

enum user_probe_kind {
	USER_ENTRY,
	USER_RETURN,
	USER_RESULT,
	USER_UNSEEN,
	USER_OFFSET,
	USER_STEP,
	USER_USDT,
	USER_ASYNC
};

/* The data of a probe. */
struct user_probe {
	struct process_set *set;
	struct module *module;
	const struct function_symbol *function; /* NULL for a step, async, and USDT in code that has no name. */
	struct async_function *async;		/* Of a step. */
	const struct usdt_note *note;		/* The first of the module's that have this name and function. */
	uint64_t offset;			/* For async, an enum task_probe. */
	enum user_probe_kind kind;
	uint32_t is_by_path;
};

struct user_state {
	struct process_sets sets;
	struct late_code late;
	struct landings landings;
	struct cost_meter costs;
	struct async_tasks *async; /* NULL until a description asks for it. */
	bool is_started;	   /* `sets` is set up. */
	bool is_tracing;
	bool has_refreshed; /* So probes that are enabled now came late, and their failure must not end tracing. */
	bool has_tried_multi_links, has_multi_links;
	struct table probes; /* The keys are the `struct user_probe`s. */

	struct table async_modules; /* For async_functions.c. */

	/* For leeway.c. */
	struct table needs;
	bool has_offset_probes;
	bool meets_shadow_stack;

	/* For sites.c. */
	VEC(struct batch *) batches;
	uint32_t batch_count;
	int loop_map; /* 0 until it is made. */
};

struct user_state *user_state_of(struct probe_catalog *catalog);
/* All that the processes which are probed have mapped so far. */
const struct modules *user_modules(struct probe_catalog *catalog);

/*
 * Once tracing has ended: the nanoseconds by which `pausetime` may be wrong for a hit of the costliest site in the
 * probe's function. 0 for another provider's probe.
 */
uint64_t user_hit_doubt(struct probe_catalog *catalog, const struct probe *probe);

/* uprobe_multi_works(), asked once: it loads a program. */
bool user_has_multi_links(struct provider_context *context);

/* Makes a match of the probe. `provider` is without the process id. */
void user_accept(struct provider_context *context, const struct place *place, const char *provider, const char *name,
		 struct user_probe probe);
/* The same, with a function field that is no symbol's. */
void user_accept_in(struct provider_context *context, const struct place *place, const char *provider,
		    const char *function, const char *name, struct user_probe probe);
/* What `probefunc` is. */
const char *user_function_name(struct provider_context *context, struct module *module,
			       const struct function_symbol *function);

MUST_USE struct error *pid_provide(struct provider_context *context, const struct place *place,
				   const struct probe_pattern *pattern);
/* Asks debuginfod for the module's names, but only if the description has matched nothing and the run would fail. */
MUST_USE struct error *pid_provide_downloaded(struct provider_context *context, const struct place *place,
					      const struct probe_pattern *pattern);
void pid_enable(struct hook *hook, const struct probe *probe);
/* For a probe of the pid provider. */
bool pid_follows_go_convention(const struct probe *probe);
bool pid_runs_in_goroutines(const struct probe *probe);

/* The pattern's provider is without the process id. */
void usdt_provide(struct provider_context *context, const struct place *place, const struct probe_pattern *pattern);
void usdt_arguments(const struct probe *probe, struct probe_arguments *out);
void usdt_enable(struct hook *hook, const struct probe *probe);
