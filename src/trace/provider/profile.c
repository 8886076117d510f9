/* profile-N fires on every CPU, and tick-N on one. Any rate that a description names is made on demand. */
#include "base/clock.h"
#include "base/text.h"
#include "d/option/options.h"
#include "trace/provider/counter.h"

/* Faster than this, a CPU would do little but take interrupts. */
#define SHORTEST_PERIOD (50 * NS_PER_US)

static const char *const listed[] = {
	"profile-97", "profile-199", "profile-499", "profile-997", "profile-1999", "profile-4001", "profile-4999",
	"tick-1",     "tick-10",     "tick-100",    "tick-500",	   "tick-1000",	   "tick-5000",
};

static bool is_tick(const char *name)
{
	return text_starts_with(name, "tick-");
}

static bool period_of(const char *name, uint64_t *period)
{
	return (is_tick(name) || text_starts_with(name, "profile-")) && parse_rate(strchr(name, '-') + 1, period);
}

static struct error *provide(struct provider_context *context, const struct probe_pattern *pattern)
{
	bool is_listed = false;
	for (uint32_t i = 0; i < ARRAY_LEN(listed); i++) {
		probe_offer(context, &(struct probe){ "profile", "", "", listed[i], PROBE_IDS_PROFILE + i });
		is_listed |= text_equal(listed[i], pattern->name);
	}

	uint64_t period;
	if (is_listed || !period_of(pattern->name, &period))
		return NULL;
	if (period < SHORTEST_PERIOD || period > INT64_MAX)
		probe_explain(context, "the rate must be above 0, and at most %llu Hz",
			      NS_PER_SECOND / SHORTEST_PERIOD);
	else
		probe_offer(context, &(struct probe){ "profile", "", "", pattern->name });
	return NULL;
}

static const struct hook_type timer_hook = { COUNTER_HOOK, .entry = "counter_overflow", .is_timer = true };

static struct error *enable(struct provider_context *context, const struct probe *probe, struct hook_list *hooks)
{
	struct counter clock = { .type = PERF_TYPE_SOFTWARE,
				 .config = PERF_COUNT_SW_CPU_CLOCK,
				 .is_on_one_cpu = is_tick(probe->name) };
	period_of(probe->name, &clock.period);
	counter_enable(context, probe, &clock, &timer_hook, hooks);
	return NULL;
}

const struct provider provider_profile = { .name = "profile", .provide = provide, .enable = enable };
