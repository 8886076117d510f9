/*
 * Providers: where probes come from.
 *
 * A provider answers three questions. Which probes match a description? What are a probe's arguments? Which hooks make
 * it fire? A hook is one BPF program: an entry function of bpf/provider/ (see bpf/d/firing.h), linked with the clauses
 * of the probes at its sites. Many probes can share a hook, as all system calls do, and one probe can have many sites.
 */
#pragma once

#include <linux/bpf.h>
#include <sys/types.h>

#include "abi/firing.h"
#include "abi/link.h"
#include "base/notice.h"
#include "base/table.h"
#include "d/lang/lang.h"

struct buf;
struct hook;
struct probe_list;
struct provider;

struct probe {
	const char *provider;
	const char *module;
	const char *function;
	const char *name;
	/* 0 asks for a fresh one. A provider with a fixed list numbers it, so that -i means the same in every run. */
	uint32_t id;
	const void *data; /* The provider's own. Probes of one name are distinct if this differs. */
	pid_t pid;	  /* The one process that it fires in, with its children if they are followed. Else 0. */
	const struct provider *owner;
};

#define PROBE_FORMAT "%s:%s:%s:%s"
#define PROBE_FIELDS(probe) (probe)->provider, (probe)->module, (probe)->function, (probe)->name

/* `field` is NAME_PROVIDER to NAME_NAME. */
static inline const char *probe_field(const struct probe *probe, size_t field)
{
	const char *fields[NAME_FIELDS] = { probe->provider, probe->module, probe->function, probe->name };
	return fields[field];
}

enum probe_id_range {
	PROBE_IDS_DTRACE = 1,
	PROBE_IDS_PROFILE = 10,
	PROBE_IDS_STABLE = 100, /* proc, sched, io and their kin. */
	PROBE_IDS_SYSCALL = 1000,
	PROBE_IDS_SDT = 3000,
	PROBE_IDS_FBT = 10000,
	PROBE_IDS_FRESH = 400000,
};

/* Globs. An empty field matches anything. */
struct probe_pattern {
	const char *provider;
	const char *module;
	const char *function;
	const char *name;
};

struct probe_arguments {
	size_t count;
	struct probe_argument items[FIRING_ARGS]; /* `index` is where the firing holds the value. */
};

enum probe_need {
	NEEDS_MEMORY = 1 << 0,	  /* The process's. */
	NEEDS_STACK = 1 << 1,	  /* The user stack. */
	NEEDS_REGISTERS = 1 << 2, /* Any but the program counter and the stack pointer. */
	NEEDS_ORDER = 1 << 3,	  /* Records and global variables show whether another thread's probe fired first. */
};

/* What a probe's clauses can see of the thread that fires it. */
struct probe_needs {
	unsigned flags;
	uint32_t arguments; /* Bit N stands for argument N. */
};

/* What all providers may use. */
struct provider_host {
	struct arena *arena;	 /* Lives as long as the probes. */
	struct notices *notices; /* A warning says that firings may be missed, and marks the results as incomplete. */
	struct notices *remarks; /* These mark nothing. */
	const struct d_options *options;
	struct kernel_btf *btf;
	struct kallsyms *kallsyms;
	struct symbolizer *symbolizer; /* These two also serve the stacks, so that no file is read twice. */
	struct file_cache *files;
	VEC(pid_t) targets;  /* Of -c and -p. The first is $target. */
	VEC(pid_t) launched; /* Those of -c. */
	bool listing;	     /* Nothing will be enabled. */
};

/* One provider's view of one session. */
struct provider_context {
	struct provider_host *host;
	const struct provider *provider;
	void *state; /* `state_size` zeroed bytes. */
	struct probe_catalog *catalog;
};

struct hook_list VEC_OF(struct hook *);

/* What a provider needs in order to hear of new probes. */
struct provider_watch {
	VEC(int) fds;
	struct hook_list hooks; /* They have no sites. */
};

struct provider {
	const char *name;
	size_t state_size;

	/*
	 * Offers each probe that may match. It is called for every description, so it looks at the provider field
	 * first, and does no slow work for a description that cannot be its own. An error ends the matching.
	 */
	struct error *(*provide)(struct provider_context *context, const struct probe_pattern *pattern);
	/*
	 * Optional, and may be slow: a second look at a description that a user wrote. `remark` is a warning, or the
	 * reason why nothing has matched. An error refuses the description.
	 */
	struct error *(*review)(struct provider_context *context, const struct probe_pattern *pattern,
				const struct probe_list *matches, struct buf *remark);
	/* Optional. */
	struct error *(*arguments)(struct provider_context *context, const struct probe *probe,
				   struct probe_arguments *out);
	/* Optional. Of the probes that are enabled together, each comes here before any is enabled. */
	void (*foresee)(struct provider_context *context, const struct probe *probe, struct probe_needs needs);
	/* Adds the probe's sites to hooks. Called once for each probe. */
	struct error *(*enable)(struct provider_context *context, const struct probe *probe, struct hook_list *hooks);
	/* Optional. BEGIN has fired, and now the other probes do. */
	void (*begun)(struct provider_context *context);
	/* Optional. */
	void (*deinit)(struct provider_context *context);

	/*
	 * For probes that can appear while tracing. `refresh` is called when a descriptor from `watch` is readable. If
	 * it says so, descriptions are matched again, and probes that are new get hooks of their own. Then `resume` is
	 * called. `unwatch` ends all this, and may be called more than once.
	 */
	bool dynamic;
	struct error *(*watch)(struct provider_context *context, struct provider_watch *out);
	bool (*refresh)(struct provider_context *context);
	void (*resume)(struct provider_context *context);
	void (*unwatch)(struct provider_context *context);
};

/* Every provider, in the order of -l. NULL ends the list. */
extern const struct provider *const providers[];

bool pattern_field_matches(const char *glob, const char *text);
/* Makes the probe a match if the description being matched covers it. Its strings are copied, once for each name. */
void probe_offer(struct provider_context *context, const struct probe *probe);
/* The same for a provider that has done the matching by rules of its own. */
void probe_accept(struct provider_context *context, const struct probe *probe);
/* Says why the description may match nothing. It is shown only if that is so. */
void probe_explain(struct provider_context *context, const char *format, ...) PRINTF_LIKE(2, 3);

struct hook_type {
	const char *entry; /* A function of bpf/provider/. */
	enum bpf_prog_type program_type;
	unsigned attach_type;
	bool sleepable;
	bool is_timer;	    /* Attached last, so that its first period starts when tracing does. */
	bool fires_in_loop; /* The body of the entry function's LOOP() takes one of the few levels of calls. */
	size_t site_data_size;
	/* Makes the loaded program run, and gives what keeps it running to hook_keep(). */
	struct error *(*attach)(struct provider_context *context, struct hook *hook, int program_fd);
	/* Optional: link symbols of the entry function's own. */
	struct error *(*resolve)(struct provider_context *context, struct hook *hook, const char *name,
				 struct link_value *out);
	/*
	 * Optional, for a hook that holds more than descriptors. Returns the firings that it missed. It can be called
	 * twice, or without `attach`.
	 */
	uint64_t (*detach)(struct hook *hook);
};

struct hook_site {
	uint32_t index;
	const struct probe *probe;
	const void *data;	 /* `site_data_size` bytes for the entry function, or NULL. */
	uint32_t arguments_used; /* Known by the time of `attach`. Bit N: a clause of the probe reads argument N. */
};

struct hook {
	const struct hook_type *type;
	const char *key;
	struct provider_context *context;
	VEC(struct hook_site) sites; /* May be empty, for a program that only keeps books. */
	VEC(int) links;
	pid_t only_pid; /* Known by the time of `attach`: if it is not 0, every clause asks for this process. */
	/* For the provider to set. */
	uint32_t attach_btf_id;
	void *data;
};

/* Finds or makes the hook of this type and key. */
struct hook *hook_get(struct provider_context *context, struct hook_list *hooks, const struct hook_type *type,
		      const char *key);
/* `index` is what the entry function will pass to firing_begin(); gaps are allowed. `data` is copied. */
void hook_add_site(struct hook *hook, uint32_t index, const struct probe *probe, const void *data);
/* Takes over a descriptor. All are closed at once, in parallel, when tracing ends. */
void hook_keep(struct hook *hook, int fd);
/* False if the hook does not have it. */
MUST_USE bool hook_take_back(struct hook *hook, int fd);
