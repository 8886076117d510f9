/*
 * The providers that give DTrace's names to Linux's events: proc, sched, io and tcp. Each is a table of probes, and
 * this is the code that makes such a table a provider. Their BPF halves start from bpf/provider/fire.h.
 */
#pragma once

#include "abi/stable.h"
#include "trace/provider/provider.h"

/* A tracepoint, and the function of bpf/provider/ that runs there. */
struct stable_source {
	struct hook_type type;
	const char *tracepoint;
};

#define STABLE_SOURCE(function, name)                                                                                  \
	{                                                                                                              \
		.type = { .entry = function,                                                                           \
			  .program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,                                                \
			  .attach = stable_attach,                                                                     \
			  .resolve = stable_resolve },                                                                 \
		.tracepoint = name                                                                                     \
	}

/* A thread and its process, both from one raw argument. */
extern const struct probe_argument thread_arguments[];

struct stable_probe {
	const char *name;
	enum stable_site site;
	const struct stable_source *source;	/* NULL for the moment when a task gets a CPU: see switch_in.c. */
	const struct probe_argument *arguments; /* An entry with no native type ends the list. */
	/* Sources that fire the probe too, or keep its books. */
	const struct stable_source *helpers[2];
};

struct stable_provider {
	struct provider provider;
	uint32_t first_id;
	const struct stable_probe *probes; /* An entry with no name ends the list. */
	/* MAP(provider_memory), which the provider's programs share. It is made when the first of them is loaded. */
	struct {
		enum bpf_map_type type;
		uint32_t key_size;
		uint32_t value_size;
		uint32_t entries;
	} memory;
};

struct stable_state {
	bool has_memory;
	int memory;
	const struct stable_source *switch_in;
};

#define STABLE_PROVIDER(provider_name)                                                                                 \
	{                                                                                                              \
		.name = provider_name, .state_size = sizeof(struct stable_state), .provide = stable_provide,           \
		.arguments = stable_arguments, .enable = stable_enable, .deinit = stable_deinit                        \
	}

struct error *stable_provide(struct provider_context *context, const struct probe_pattern *pattern);
struct error *stable_arguments(struct provider_context *context, const struct probe *probe,
			       struct probe_arguments *out);
struct error *stable_enable(struct provider_context *context, const struct probe *probe, struct hook_list *hooks);
void stable_deinit(struct provider_context *context);
struct error *stable_attach(struct provider_context *context, struct hook *hook, int program_fd);
struct error *stable_resolve(struct provider_context *context, struct hook *hook, const char *name,
			     struct link_value *out);

/* The best place that this kernel has for probes on a task that has just got a CPU. */
const struct stable_source *switch_in_source(struct provider_host *host);
