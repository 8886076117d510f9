/*
 * The two ways in which an event can miss samples without a word of loss.
 *
 * Its CPU can come online after the events were opened, and the kernel ends an event on a whole CPU for good when that
 * goes offline. The kernel announces most such changes. It does not in some containers, or around a suspend, so the
 * list of CPUs and the events' clocks are looked at too, and then all the time since the last look counts as missed.
 *
 * And the kernel throttles an event that goes over perf_event_max_sample_rate, until the CPU's next tick.
 */
#include "base/clock.h"
#include "system/kernel/cpus.h"
#include "system/kernel/perf_events_parts.h"

#define CHECK_INTERVAL_NS (PERF_CHECK_INTERVAL_MS * NS_PER_MS)

/* With those of the threads that have inherited the events. */
static struct event_totals read_totals(const struct cpu_events *cpu)
{
	struct event_totals sum = { 0 }, one;
	VEC_FOR (fd, &cpu->fds) {
		if (read(*fd, &one, sizeof(one)) != sizeof(one))
			continue;
		sum.count += one.count;
		sum.enabled_ns += one.enabled_ns;
		sum.running_ns += one.running_ns;
	}
	return sum;
}

/* Nothing is counted while an event is throttled, so it is taken to have kept the rate that it had around that time. */
static uint64_t uncounted_since_look(const struct cpu_events *cpu, const struct event_totals *totals)
{
	uint64_t running_ns = totals->running_ns - cpu->seen.running_ns;
	if (running_ns <= cpu->throttled_ns)
		return 0;
	double rate = (double)(totals->count - cpu->seen.count) / (double)(running_ns - cpu->throttled_ns);
	return (uint64_t)(rate * (double)cpu->throttled_ns);
}

static void add_totals(struct perf_coverage *coverage, const struct cpu_events *cpu)
{
	struct event_totals totals = read_totals(cpu);
	coverage->event_count += cpu->fds.count;
	coverage->count += totals.count;
	coverage->uncounted += uncounted_since_look(cpu, &totals);
	coverage->running_ns += totals.running_ns;
}

/* The kernel's clock can be as coarse as a tick, so two looks in quick succession prove nothing. */
static bool has_stopped(struct perf_events *events, struct cpu_events *cpu, uint64_t now)
{
	if (now < cpu->looked_at + CHECK_INTERVAL_NS / 2)
		return false;
	struct event_totals totals = read_totals(cpu);
	if (totals.enabled_ns == cpu->seen.enabled_ns)
		return events->is_enabled;
	events->past.uncounted += uncounted_since_look(cpu, &totals);
	cpu->alive_at = cpu->looked_at;
	cpu->looked_at = now;
	cpu->seen = totals;
	cpu->throttled_ns = 0;
	return false;
}

static void close_dead_events(struct perf_events *events, const struct int_list *online,
			      const struct int_list *announced, uint64_t now)
{
	VEC_FOR (cpu, &events->cpus) {
		bool is_online = VEC_CONTAINS(online, cpu->cpu), is_announced = VEC_CONTAINS(announced, cpu->cpu);
		if (!is_online)
			events->past.absent_ns += cpu->absent_ns;
		if (!is_online || is_announced)
			cpu->absent_ns = 0;
		if (!cpu->is_covered || events->scope == SCOPE_THREADS)
			continue;
		if (is_online && !is_announced) {
			if (!has_stopped(events, cpu, now))
				continue;
			cpu->absent_ns += events->checked_at - MIN(events->checked_at, cpu->alive_at);
		}
		add_totals(&events->past, cpu);
		uncover_cpu(cpu);
	}
}

/* A CPU that cannot be covered is tried again at each check, and its time goes on counting as missed. */
static void open_new_events(struct perf_events *events, const struct int_list *online, const struct int_list *announced,
			    uint64_t now)
{
	/* An announcement is read at once, unless dowse was kept from running, and then this check is late. */
	uint64_t announced_at = MIN(now, events->checked_at + CHECK_INTERVAL_NS);
	VEC_FOR (number, online) {
		struct cpu_events *cpu = wants_cpu(events, *number) ? events_of_cpu(events, *number) : NULL;
		if (!cpu || cpu->is_covered)
			continue;
		/* A command has passed its exec by now. */
		events->is_enabled |= events->attr.enable_on_exec;
		error_free(cover_cpu(events, cpu));
		bool is_prompt = VEC_CONTAINS(announced, *number) || events->chosen_cpu == PERF_ANY_ONE_CPU;
		cpu->absent_ns += monotonic_ns() - (is_prompt && cpu->is_covered ? announced_at : events->checked_at);
		events->has_gap = true;
	}
}

void cpu_news_deinit(struct cpu_news *news)
{
	vec_deinit(&news->announced);
	vec_deinit(&news->online);
}

void look_at_cpus(const struct perf_events *events, struct cpu_news *out)
{
	*out = (struct cpu_news){ .time = monotonic_ns() };
	bool has_news = events->hotplug >= 0 && hotplug_read(events->hotplug, &out->announced);
	if (!has_news && out->time < events->checked_at + CHECK_INTERVAL_NS)
		return;
	struct error *error = events->follows_cpus ? online_cpus(&out->online) : NULL;
	out->is_check = !error;
	error_free(error); /* The next check makes up for this one. */
}

void follow_cpus(struct perf_events *events, const struct cpu_news *news)
{
	if (!news->is_check)
		return;
	perf_targets_forget_dead(&events->targets);
	if (events->follows_cpus) {
		close_dead_events(events, &news->online, &news->announced, news->time);
		open_new_events(events, &news->online, &news->announced, news->time);
	}
	events->checked_at = news->time;
}

/* Who ran in between is not known, so the tasks at the two ends get half each. */
void note_throttling(struct perf_events *events, struct cpu_events *cpu, const struct perf_record *record)
{
	if (record->type != PERF_RECORD_THROTTLE && record->type != PERF_RECORD_UNTHROTTLE)
		return;
	bool is_busy = record->pid != 0;
	if (record->type == PERF_RECORD_THROTTLE) {
		events->past.throttle_count++;
		cpu->throttled_at = record->time;
		cpu->was_busy = is_busy;
	} else if (cpu->throttled_at && events->scope != SCOPE_THREADS) {
		uint64_t length = record->time - MIN(record->time, cpu->throttled_at);
		cpu->throttled_ns += length;
		events->past.throttled_ns += length;
		events->past.busy_throttled_ns += length * (cpu->was_busy + is_busy) / 2;
		cpu->throttled_at = 0;
	}
}

static uint64_t absent_ns(const struct perf_events *events)
{
	uint64_t sum = events->past.absent_ns;
	VEC_FOR (cpu, &events->cpus)
		sum += cpu->absent_ns;
	return sum;
}

struct perf_coverage perf_events_coverage(const struct perf_events *events)
{
	struct perf_coverage coverage = events->past;
	coverage.absent_ns = absent_ns(events);
	VEC_FOR (cpu, &events->cpus)
		add_totals(&coverage, cpu);
	return coverage;
}

/*
 * A thread's event stays throttled while the thread sleeps, so the records cannot tell how much running time that took.
 * The time that it ran can. If part of that was never to be sampled, a tick for each throttling is a closer bound.
 */
static uint64_t throttled_samples(const struct perf_events *events, uint64_t taken)
{
	uint64_t period = events->attr.sample_period;
	if (events->scope != SCOPE_THREADS || !events->past.throttle_count)
		return events->past.busy_throttled_ns / period;
	uint64_t due = perf_events_coverage(events).running_ns / period, shortfall = due - MIN(due, taken);
	struct timespec tick;
	if (!events->attr.exclude_kernel || clock_getres(CLOCK_MONOTONIC_COARSE, &tick) != 0)
		return shortfall;
	return MIN(shortfall, events->past.throttle_count * tick.tv_nsec / period);
}

uint64_t perf_events_missed(const struct perf_events *events, uint64_t taken)
{
	return throttled_samples(events, taken) + absent_ns(events) / events->attr.sample_period;
}
