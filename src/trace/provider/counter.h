/* Probes that fire every so many times that a perf event counts: those of profile, vminfo and cpc. */
#pragma once

#include <linux/perf_event.h>

#include "trace/provider/provider.h"

struct counter {
	uint32_t type;
	uint64_t config;
	uint64_t period;
	bool exclude_user;
	bool exclude_kernel;
	bool is_on_one_cpu;
};

/* Gives the probe a hook of its own, which counts on whichever CPUs are online at the time. */
void counter_enable(struct provider_context *context, const struct probe *probe, const struct counter *counter,
		    const struct hook_type *type, struct hook_list *hooks);

struct error *counter_attach(struct provider_context *context, struct hook *hook, int program_fd);
struct error *counter_resolve(struct provider_context *context, struct hook *hook, const char *name,
			      struct link_value *out);
uint64_t counter_detach(struct hook *hook);

/* Most of such a hook's type. The entry function of a clock must count its runs in the map timer_runs. */
#define COUNTER_HOOK                                                                                                   \
	.program_type = BPF_PROG_TYPE_PERF_EVENT, .attach = counter_attach, .resolve = counter_resolve,                \
	.detach = counter_detach
