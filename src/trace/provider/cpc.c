/*
 * cpc:::EVENT-MODE-COUNT fires each time that a CPU has counted COUNT more of an event. Like profile-N, a probe comes
 * to exist by being named; a glob finds one probe for each event that this machine can count.
 */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "system/kernel/perf_event.h"
#include "trace/provider/counter.h"

struct event {
	const char *name;
	uint32_t type;
	uint64_t config;
	/* Below the least count, a CPU would do little but fire the probe. */
	uint64_t least_count;
	uint64_t listed_count;
};

#define HARDWARE(name, config, listed_count)                                                                           \
	{                                                                                                              \
		name, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config, 5000, listed_count                                   \
	}
#define CLOCK(name, config)                                                                                            \
	{                                                                                                              \
		name, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##config, 200000, 1000000                                      \
	}
#define SOFTWARE(name, config)                                                                                         \
	{                                                                                                              \
		name, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##config, 1, 1                                                 \
	}

/* perf's names, with `_` for `-`, and the two of DTrace's that mean the same. */
static const struct event events[] = {
	HARDWARE("PAPI_tot_cyc", CPU_CYCLES, 0),
	HARDWARE("PAPI_tot_ins", INSTRUCTIONS, 0),
	HARDWARE("branch_misses", BRANCH_MISSES, 10000),
	HARDWARE("branches", BRANCH_INSTRUCTIONS, 1000000),
	HARDWARE("bus_cycles", BUS_CYCLES, 1000000),
	HARDWARE("cache_misses", CACHE_MISSES, 10000),
	HARDWARE("cache_references", CACHE_REFERENCES, 100000),
	HARDWARE("cycles", CPU_CYCLES, 1000000),
	HARDWARE("instructions", INSTRUCTIONS, 1000000),
	HARDWARE("ref_cycles", REF_CPU_CYCLES, 1000000),
	HARDWARE("stalled_cycles_backend", STALLED_CYCLES_BACKEND, 1000000),
	HARDWARE("stalled_cycles_frontend", STALLED_CYCLES_FRONTEND, 1000000),
	CLOCK("cpu_clock", CPU_CLOCK),
	CLOCK("task_clock", TASK_CLOCK),
	SOFTWARE("alignment_faults", ALIGNMENT_FAULTS),
	SOFTWARE("context_switches", CONTEXT_SWITCHES),
	SOFTWARE("cpu_migrations", CPU_MIGRATIONS),
	SOFTWARE("emulation_faults", EMULATION_FAULTS),
	SOFTWARE("major_faults", PAGE_FAULTS_MAJ),
	SOFTWARE("minor_faults", PAGE_FAULTS_MIN),
	SOFTWARE("page_faults", PAGE_FAULTS),
};

/* Tried on dowse's own thread. A refusal for lack of privilege says nothing about the machine. */
static bool can_count(const struct event *event)
{
	const struct perf_event_attr attr = {
		.type = event->type,
		.config = event->config,
		.sample_period = event->least_count,
		.disabled = true,
		.exclude_kernel = true,
	};
	AUTO_CLOSE int fd = -1;
	struct error *error = event->type == PERF_TYPE_HARDWARE ? perf_event_open(&attr, 0, -1, &fd) : NULL;
	bool can = !error || error->code == EACCES || error->code == EPERM;

	error_free(error);
	return can;
}

static void explain_missing(struct provider_context *context, const struct event *missing)
{
	AUTO_BUF struct buf names = { 0 };
	bool has_pmu = false;

	for (const struct event *event = events; event < events + ARRAY_LEN(events); event++) {
		if (event->listed_count && can_count(event)) {
			buf_printf(&names, "%s%s", names.size ? ", " : "", event->name);
			has_pmu |= event->type == PERF_TYPE_HARDWARE;
		}
	}
	if (!missing)
		probe_explain(
			context,
			"a cpc probe is EVENT-MODE-COUNT, where MODE is user, kernel or all, and EVENT is one of: %s",
			buf_text(&names));
	else if (has_pmu)
		probe_explain(context, "this CPU cannot count %s\nit can count: %s", missing->name, buf_text(&names));
	else
		probe_explain(context,
			      "this machine has no PMU (a virtual one seldom does), so it cannot count %s\n"
			      "the software events work, as in cpc:::cpu_clock-all-1000000: %s",
			      missing->name, buf_text(&names));
}

static void offer(struct provider_context *context, const char *name, const struct counter *counter)
{
	const void *data = arena_copy(context->host->arena, counter, sizeof(*counter));
	probe_offer(context, &(struct probe){ "cpc", "", "", name, .data = data });
}

/* Returns the event, or NULL if the name is not of the right form. */
static const struct event *parse_name(const char *name, struct counter *out)
{
	const struct event *event = events;
	size_t length = strcspn(name, "-");

	while (strlen(event->name) != length || !text_starts_with(name, event->name))
		if (++event == events + ARRAY_LEN(events))
			return NULL;
	const char *mode = name + length;
	*out = (struct counter){ event->type, event->config, .exclude_user = text_starts_with(mode, "-kernel-"),
				 .exclude_kernel = text_starts_with(mode, "-user-") };
	if (!out->exclude_user && !out->exclude_kernel && !text_starts_with(mode, "-all-"))
		return NULL;

	const char *count = strchr(mode + 1, '-') + 1;
	char *end;
	out->period = strtoull(count, &end, 10);
	return isdigit((unsigned char)*count) && !*end && out->period <= INT64_MAX ? event : NULL;
}

static void offer_listed(struct provider_context *context, const struct probe_pattern *pattern)
{
	for (const struct event *event = events; event < events + ARRAY_LEN(events); event++) {
		char name[64];
		snprintf(name, sizeof(name), "%s-all-%" PRIu64, event->name, event->listed_count);
		if (event->listed_count && pattern_field_matches(pattern->name, name) && can_count(event))
			offer(context, name, &(struct counter){ event->type, event->config, event->listed_count });
	}
}

static struct error *provide(struct provider_context *context, const struct probe_pattern *pattern)
{
	if (!pattern_field_matches(pattern->provider, "cpc") || !pattern_field_matches(pattern->function, ""))
		return NULL;

	struct counter counter;
	const struct event *event = parse_name(pattern->name, &counter);
	if (!*pattern->name || strpbrk(pattern->name, "*?["))
		offer_listed(context, pattern);
	else if (event && counter.period < event->least_count)
		probe_explain(context, "the count of %s must be at least %" PRIu64, event->name, event->least_count);
	else if (event && can_count(event))
		offer(context, pattern->name, &counter);
	else if (event || text_equal(pattern->provider, "cpc"))
		explain_missing(context, event);
	return NULL;
}

static struct error *arguments(UNUSED struct provider_context *context, UNUSED const struct probe *probe,
			       struct probe_arguments *out)
{
	*out = (struct probe_arguments){ 2, { { 0, "uintptr_t" }, { 1, "uintptr_t" } } };
	return NULL;
}

static const struct hook_type overflow_hook = { COUNTER_HOOK, .entry = "counter_overflow", .is_timer = true };

static struct error *enable(struct provider_context *context, const struct probe *probe, struct hook_list *hooks)
{
	counter_enable(context, probe, probe->data, &overflow_hook, hooks);
	return NULL;
}

const struct provider provider_cpc = {
	.name = "cpc",
	.provide = provide,
	.arguments = arguments,
	.enable = enable,
};
