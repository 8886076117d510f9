#include "trace/provider/dtrace.h"

static struct error *provide(struct provider_context *context, UNUSED const struct probe_pattern *pattern)
{
	probe_offer(context, &(struct probe){ "dtrace", "", "", "BEGIN", PROBE_BEGIN });
	probe_offer(context, &(struct probe){ "dtrace", "", "", "END", PROBE_END });
	probe_offer(context, &(struct probe){ "dtrace", "", "", "ERROR", PROBE_ERROR });
	return NULL;
}

const struct hook_type dtrace_hook = { .entry = "dtrace_fire", .program_type = BPF_PROG_TYPE_RAW_TRACEPOINT };

static struct error *enable(struct provider_context *context, const struct probe *probe, struct hook_list *hooks)
{
	if (probe->id != PROBE_ERROR)
		hook_add_site(hook_get(context, hooks, &dtrace_hook, ""), probe->id, probe, NULL);
	return NULL;
}

const struct provider provider_dtrace = { .name = "dtrace", .provide = provide, .enable = enable };
