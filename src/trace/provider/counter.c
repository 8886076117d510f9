#include "trace/provider/counter.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/text.h"
#include "d/option/options.h"
#include "system/kernel/cpus.h"
#include "system/kernel/perf_monitor.h"

/* A firing that is due may still be on its way for this long. */
#define LONGEST_LATENESS (20 * NS_PER_MS)
/* One period in this many. */
enum { USUAL_SHORTFALL = 20 };
/* It holds only the records of throttling, two for each tick. */
enum { RING_SIZE = 16 << 10 };

/* The `data` of a hook. */
struct counting {
	struct counter counter;
	int runs_map; /* How often the program has run on each CPU. */
	size_t cpu_count;
	struct perf_events *events;
	struct perf_monitor *monitor;
};

void counter_enable(struct provider_context *context, const struct probe *probe, const struct counter *counter,
		    const struct hook_type *type, struct hook_list *hooks)
{
	struct hook *hook = hook_get(context, hooks, type, probe->name);
	const struct counting counting = { .counter = *counter, .runs_map = -1 };
	hook->data = arena_copy(context->host->arena, &counting, sizeof(counting));
	hook_add_site(hook, 0, probe, NULL);
}

struct error *counter_resolve(UNUSED struct provider_context *context, struct hook *hook, const char *name,
			      struct link_value *out)
{
	struct counting *counting = hook->data;
	if (!text_equal(name, "timer_runs"))
		return NULL;
	TRY(possible_cpus(&counting->cpu_count));
	counting->runs_map =
		bpf_map_create(BPF_MAP_TYPE_PERCPU_ARRAY, name, sizeof(uint32_t), sizeof(uint64_t), 1, NULL);
	if (counting->runs_map < 0)
		return error_errno(errno, "failed to create the BPF map %s", name);
	hook_keep(hook, counting->runs_map);
	*out = link_map(counting->runs_map);
	return NULL;
}

static bool is_clock(const struct counter *counter)
{
	return counter->type == PERF_TYPE_SOFTWARE &&
	       (counter->config == PERF_COUNT_SW_CPU_CLOCK || counter->config == PERF_COUNT_SW_TASK_CLOCK);
}

static struct error *start(struct counting *counting, int only_cpu, int program_fd)
{
	const struct counter *counter = &counting->counter;
	const struct perf_event_attr attr = {
		.type = counter->type,
		.config = counter->config,
		.sample_period = counter->period,
		.exclude_user = counter->exclude_user,
		.exclude_kernel = counter->exclude_kernel,
	};
	bool can_be_throttled = is_clock(counter) || counter->type != PERF_TYPE_SOFTWARE;
	TRY(perf_events_new(&attr, can_be_throttled ? RING_SIZE : 0, &counting->events));
	int program = fcntl(program_fd, F_DUPFD_CLOEXEC, 0);
	if (program < 0)
		return error_errno(errno, "cannot keep a BPF program");
	perf_events_set_program(counting->events, program);
	if (only_cpu != ALL_CPUS || counter->is_on_one_cpu)
		perf_events_choose_cpu(counting->events, only_cpu == ALL_CPUS ? PERF_ANY_ONE_CPU : only_cpu);
	TRY(perf_events_add(counting->events, PERF_EVERY_PROCESS));
	return perf_monitor_start(counting->events, &counting->monitor);
}

struct error *counter_attach(struct provider_context *context, struct hook *hook, int program_fd)
{
	const struct probe *probe = hook->sites.items[0].probe;
	return error_wrap(start(hook->data, context->host->options->cpu, program_fd), "cannot enable %s:::%s",
			  probe->provider, probe->name);
}

/* The time for which a clock's program should have run, and did not. */
static uint64_t shortfall_ns(const struct counting *counting, const struct perf_coverage *coverage)
{
	const struct counter *counter = &counting->counter;
	AUTO_FREE uint64_t *runs = xcalloc(counting->cpu_count, sizeof(*runs));
	if (counter->exclude_user || counter->exclude_kernel ||
	    bpf_map_lookup_elem(counting->runs_map, &(uint32_t){ 0 }, runs))
		return 0;
	/* Each event ends in the middle of a period. */
	uint64_t due = coverage->running_ns / counter->period;
	due -= MIN(due, coverage->event_count * (1 + LONGEST_LATENESS / counter->period));
	for (size_t cpu = 0; cpu < counting->cpu_count; cpu++)
		due -= MIN(due, runs[cpu]);
	return due * counter->period;
}

/*
 * What throttling has cost is known. But the kernel also skips a period when the interrupt finds a kprobe's program
 * running, and says nothing, so the runs are held against the time that has passed. As a matter of course, a virtual
 * CPU sleeps through a few periods, and an idle one is throttled for lack of ticks. That little is not worth a warning.
 */
static uint64_t missed_by_clock(const struct counting *counting, const struct perf_coverage *coverage)
{
	uint64_t usual_ns = coverage->running_ns / USUAL_SHORTFALL;
	bool is_much_throttled = coverage->throttled_ns > usual_ns;
	uint64_t missed_ns = is_much_throttled ? coverage->throttled_ns : coverage->busy_throttled_ns;
	uint64_t short_ns = shortfall_ns(counting, coverage);
	if (is_much_throttled || short_ns >= MAX(usual_ns, NS_PER_SECOND))
		missed_ns = MAX(missed_ns, short_ns);
	return (missed_ns + coverage->absent_ns) / counting->counter.period;
}

/* A CPU without an event is taken to have had the mean rate of the others. */
static uint64_t missed_by_counter(const struct counter *counter, const struct perf_coverage *coverage)
{
	double rate = (double)(coverage->count + coverage->uncounted) / (double)MAX(coverage->running_ns, 1);
	return (coverage->uncounted + (uint64_t)(rate * (double)coverage->absent_ns)) / counter->period;
}

uint64_t counter_detach(struct hook *hook)
{
	struct counting *counting = hook->data;
	if (!counting->events)
		return 0;
	perf_monitor_stop(TAKE(counting->monitor));
	struct perf_coverage coverage = perf_events_coverage(counting->events);
	perf_events_free(TAKE(counting->events));
	return is_clock(&counting->counter) ? missed_by_clock(counting, &coverage)
					    : missed_by_counter(&counting->counter, &coverage);
}
