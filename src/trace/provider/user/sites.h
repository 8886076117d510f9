/* The places at which enabled probes fire, and attaching uprobes to them in each process that should have them. */
#pragma once

#include "binary/object/instruction.h"
#include "trace/provider/user/user.h"

struct site {
	const struct probe *probe;
	uint32_t index; /* In its hook. */
	enum user_site_kind kind;
	uint64_t address;
	uint64_t semaphore;	 /* Its address, or 0. */
	const char **unreadable; /* NULL, or for each argument that cannot be read, why. */
	bool is_refused;
	bool is_moved;	/* In some process, and that has been reported. */
	bool is_silent; /* It only raises its semaphore. */
};

/* The hook of all the probes in programs that are being enabled. */
struct hook *sites_hook(struct provider_context *context, struct hook_list *hooks);
/* The result is valid until the next call. */
struct site *sites_add(struct hook *hook, const struct probe *probe, uint64_t address, const struct user_site *data);
/* The same, unless the instruction cannot be probed: then the probe is refused, and the result is NULL. */
struct site *sites_add_at(struct hook *hook, const struct probe *probe, const struct instruction *instruction,
			  const struct user_site *data);
/* The site is refused if a clause reads this argument. `reason` must last as long as the hook. */
void sites_lose_argument(struct hook *hook, struct site *site, size_t argument, const char *reason);
/* Notes that the probe, or one of its sites, will not fire. This is reported when the hook is attached. */
void sites_refuse(struct hook *hook, const struct probe *probe, const char *reason);

/* For sites whose addresses are learned while tracing. All those of one kind and probe share a row of the hook. */
uint32_t sites_add_row(struct hook *hook, const struct probe *probe, const struct user_site *data);
struct batch *sites_learned_batch(struct hook *hook, const struct probe *probe, struct module *module);
/* Adds the site unless it is there, and returns its place in the batch. */
size_t sites_learn(struct batch *batch, uint32_t row, uint64_t address);
/* Attaches what the process lacks of the batch, and returns whether that site is live. */
MUST_USE bool sites_attach_learned(struct batch *batch, size_t site, pid_t pid);

/* Attaches what is enabled already to processes that are new, or have new modules. */
void sites_attach_to_changed(struct provider_context *context);
/* Says which probes are lost with the code that a process has moved. */
void sites_report_move(struct provider_context *context, const struct held *move);
/* Whether the set has probes in the module. Those that name it by path are in place before it is loaded. */
bool sites_are_in(const struct user_state *state, const struct process_set *set, const struct module *module,
		  bool counts_paths);
void sites_deinit(struct user_state *state);
