/* Page faults. They come from perf's software events, since only x86 has tracepoints for them. */
#include "trace/provider/counter.h"

static const struct {
	const char *name;
	struct counter counter;
} faults[] = {
	{ "as_fault", { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, .period = 1 } },
	{ "maj_fault", { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ, .period = 1 } },
	{ "min_fault", { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN, .period = 1 } },
};

static struct error *provide(struct provider_context *context, UNUSED const struct probe_pattern *pattern)
{
	for (size_t i = 0; i < ARRAY_LEN(faults); i++)
		probe_offer(context, &(struct probe){ "vminfo", "vmlinux", "", faults[i].name,
						      PROBE_IDS_STABLE + 200 + i, &faults[i].counter });
	return NULL;
}

static struct error *arguments(UNUSED struct provider_context *context, UNUSED const struct probe *probe,
			       struct probe_arguments *out)
{
	*out = (struct probe_arguments){ 2, { { 0, "uint64_t" }, { 1, "uintptr_t" } } };
	return NULL;
}

static const struct hook_type fault_hook = { COUNTER_HOOK, .entry = "vminfo_fault" };

static struct error *enable(struct provider_context *context, const struct probe *probe, struct hook_list *hooks)
{
	counter_enable(context, probe, probe->data, &fault_hook, hooks);
	return NULL;
}

const struct provider provider_vminfo = {
	.name = "vminfo",
	.provide = provide,
	.arguments = arguments,
	.enable = enable,
};
