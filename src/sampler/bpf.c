/*
 * The BPF sampler: stacks are walked in the kernel. Its events are opened on the targets alone, and inherited, so no
 * other process pays for a profile. Targets with too many threads for that get events on whole CPUs, and a filter.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "sampler/bpf_filter.h"
#include "sampler/bpf_off_cpu.h"
#include "system/kernel/descriptors.h"
#include "system/kernel/perf_monitor.h"
#include "system/kernel/privilege.h"

/* The clock's ring gets no samples: only records of throttling, forks and exits. */
enum { CLOCK_RING_SIZE = 64 << 10, SWITCH_RING_SIZE = 2 << 20, LONGEST_TURN_MS = 1000 };

struct bpf_sampler {
	struct live_run *run;
	struct bpf_runtime *runtime;
	struct kernel_btf btf;
	struct stacks *stacks;
	struct link_resolver resolver;
	struct link_resolver *resolvers[5];

	int waiting_fd;
	struct sample_queue taken;
	struct process_filter filter;
	struct perf_events *clock;
	struct perf_monitor *clock_monitor;
	uint64_t running_count;
	struct perf_events *switches;
	struct off_cpu off_cpu;
	uint64_t period_ns;
};

static struct error *resolve(struct link_resolver *resolver, const char *name, struct link_value *out)
{
	const struct bpf_sampler *sampler = CONTAINER_OF(resolver, struct bpf_sampler, resolver);
	if (text_equal(name, "sampler_waiting"))
		*out = link_map(sampler->waiting_fd);
	else if (text_equal(name, "sampler_depth"))
		*out = link_constant(sampler->run->options->max_depth);
	return NULL;
}

/* The events start disabled. */
static struct error *open_events(struct bpf_sampler *sampler, const char *entry, struct perf_event_attr attr,
				 size_t ring_size, struct perf_events **out)
{
	const struct live_run *run = sampler->run;
	AUTO_CLOSE int program = -1;
	TRY(program_load(sampler->runtime,
			 &(struct program_spec){ entry, BPF_PROG_TYPE_PERF_EVENT, .resolvers = sampler->resolvers },
			 &program));
	attr.type = PERF_TYPE_SOFTWARE;
	attr.disabled = true;
	attr.inherit = !run->options->all;
	attr.enable_on_exec = run->options->command && !run->options->all;
	TRY(perf_events_new(&attr, ring_size, out));
	perf_events_set_program(*out, take_fd(&program));
	bool is_filtered = process_filter_is_on(&sampler->filter);
	/* A thread's return counts only after its departure, so BPF's filter is enough for switches. */
	if (run->options->all || (is_filtered && attr.context_switch))
		return perf_events_add(*out, PERF_EVERY_PROCESS);
	if (is_filtered)
		TRY(perf_events_widen(*out));
	VEC_FOR (pid, &run->pids)
		TRY(error_wrap(perf_events_add(*out, *pid), "cannot sample process %d", *pid));
	return NULL;
}

static struct error *filter_if_needed(struct bpf_sampler *sampler)
{
	const struct live_run *run = sampler->run;
	AUTO_VEC struct int_list threads = { 0 };
	/* A process that cannot be listed fails later, with a better message. */
	VEC_FOR (pid, &run->pids)
		error_free(process_threads(*pid, &threads));
	if (run->options->all || !perf_threads_are_too_many(threads.count))
		return NULL;
	notice(run->options->notices, NOTICE_DETAIL,
	       "sampling whole CPUs, and keeping the samples of these %zu threads", threads.count);
	return process_filter_start(&sampler->filter, &run->pids, sampler->runtime, sampler->resolvers);
}

static struct error *follow_targets(struct bpf_sampler *sampler)
{
	if (sampler->run->options->all)
		return stacks_follow(sampler->stacks, 0, FOLLOW_EVERYTHING);
	VEC_FOR (pid, &sampler->run->pids)
		TRY(stacks_follow(sampler->stacks, *pid, FOLLOW_DESCENDANTS));
	return NULL;
}

static struct error *start_events(struct bpf_sampler *sampler)
{
	const struct sampler_options *options = sampler->run->options;
	struct perf_event_attr clock = { .config = PERF_COUNT_SW_CPU_CLOCK,
					 .sample_period = sampler->period_ns,
					 .exclude_idle = true };
	struct perf_event_attr switches = { .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
					    .sample_period = 1,
					    .context_switch = true };
	TRY(filter_if_needed(sampler));
	if (options->mode != SAMPLE_OFF_CPU)
		TRY(open_events(sampler, "sample_running", clock, CLOCK_RING_SIZE, &sampler->clock));
	if (options->mode != SAMPLE_ON_CPU)
		TRY(open_events(sampler, "sample_leaving", switches, SWITCH_RING_SIZE, &sampler->switches));
	TRY(follow_targets(sampler));
	if (options->command && !options->all)
		return NULL;
	if (sampler->clock)
		perf_events_enable(sampler->clock);
	if (!sampler->switches)
		return NULL;
	perf_events_enable(sampler->switches);
	notice_error(
		options->notices,
		error_wrap(off_cpu_find_waiting(&sampler->off_cpu, sampler->runtime, &sampler->btf, sampler->resolvers),
			   "threads that are asleep now will not be seen until they have woken"));
	return NULL;
}

static struct error *open_sampler(struct live_run *run, void **state)
{
	struct bpf_sampler *sampler = *state = NEW(struct bpf_sampler);
	sampler->run = run;
	sampler->resolver.resolve = resolve;
	sampler->waiting_fd = -1;
	sampler->period_ns = NS_PER_SECOND / run->options->frequency;
	process_filter_init(&sampler->filter);
	kernel_btf_init(&sampler->btf);
	TRY(bpf_runtime_open(&sampler->runtime));
	sampler->stacks = stacks_new(&(struct stacks_options){ .runtime = sampler->runtime,
							       .btf = &sampler->btf,
							       .names.notices = run->options->notices,
							       .max_frames = run->options->max_depth });
	live_expect_kernel(run);
	sampler->off_cpu = (struct off_cpu){ .run = run, .stacks = sampler->stacks };
	sampler->resolvers[0] = &sampler->resolver;
	sampler->resolvers[1] = stacks_resolver(sampler->stacks);
	sampler->resolvers[2] = &sampler->btf.resolver;
	sampler->resolvers[3] = &sampler->filter.resolver;
	sampler->waiting_fd =
		bpf_map_create(BPF_MAP_TYPE_ARRAY, "sampler_waiting", 4, sizeof(struct waiting_thread), 1, NULL);
	if (sampler->waiting_fd < 0)
		return error_errno(errno, "cannot create the sampler's BPF map");
	TRY(start_events(sampler));
	if (sampler->clock)
		TRY(perf_monitor_start(sampler->clock, &sampler->clock_monitor));
	TRY(require_spare_descriptors());
	/* Its 10 MB are of no more use. */
	kernel_btf_deinit(&sampler->btf);
	kernel_btf_init(&sampler->btf);
	VEC_PUSH(&run->urgent_fds, stacks_fd(sampler->stacks));
	if (sampler->switches)
		VEC_PUSH(&run->urgent_fds, perf_events_fd(sampler->switches));
	return NULL;
}

static void take_samples(struct bpf_sampler *sampler, uint64_t until)
{
	struct sample_queue *taken = &sampler->taken;
	stacks_take_samples(sampler->stacks, until, taken);
	size_t running = 0;
	VEC_FOR (sample, &taken->samples) {
		if (sample->event.state != EVENT_RUNNING) {
			off_cpu_leave(&sampler->off_cpu, sample);
			continue;
		}
		sample->event.time -= sampler->period_ns;
		sample->event.duration = sample->event.weight = sampler->period_ns;
		live_add(sampler->run, sample);
		running++;
	}
	sampler->run->result->lost += taken->lost;
	sampler->running_count += running + taken->lost;
}

static struct error *collect(void *state)
{
	struct bpf_sampler *sampler = state;
	uint64_t now = monotonic_ns();
	if (sampler->switches)
		perf_events_drain(sampler->switches, off_cpu_note_switch, &sampler->off_cpu);
	take_samples(sampler, now);
	off_cpu_settle(&sampler->off_cpu, now);
	stacks_drain(sampler->stacks);
	return NULL;
}

static struct error *finish(void *state)
{
	struct bpf_sampler *sampler = state;
	uint64_t end = monotonic_ns();
	perf_monitor_stop(TAKE(sampler->clock_monitor));
	if (sampler->switches)
		perf_events_disable(sampler->switches);
	TRY(collect(sampler));
	off_cpu_finish(&sampler->off_cpu, end);
	if (sampler->clock)
		sampler->run->result->lost += perf_events_missed(sampler->clock, sampler->running_count);

	struct stack_costs costs = stacks_costs(sampler->stacks);
	struct notices *notices = sampler->run->options->notices;
	notice(notices, NOTICE_DETAIL, "%" PRIu64 " stacks were copied, and walked in user space", costs.late_count);
	notice(notices, NOTICE_DETAIL, "taking samples cost %.1f ms in BPF", (double)costs.sampling_ns / NS_PER_MS);
	return NULL;
}

static void close_sampler(void *state)
{
	struct bpf_sampler *sampler = state;
	perf_monitor_stop(sampler->clock_monitor);
	perf_events_free(sampler->clock);
	perf_events_free(sampler->switches);
	process_filter_deinit(&sampler->filter);
	off_cpu_deinit(&sampler->off_cpu);
	sample_queue_deinit(&sampler->taken);
	close_at_scope_end(&sampler->waiting_fd);
	stacks_free(sampler->stacks);
	kernel_btf_deinit(&sampler->btf);
	bpf_runtime_close(sampler->runtime);
	free(sampler);
}

static struct error *check(const struct sampler_options *options)
{
	if (options->mode == SAMPLE_PROBE)
		return error_new("it samples by time, not at probes");
	TRY(privilege_check_kernel_reads());
	/* This helper came in the same release as the tree of mappings that the walk reads. */
	if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_user_ringbuf_drain, NULL) != 1)
		return error_new("it needs Linux 6.1 or later, and leave to load BPF programs");
	return NULL;
}

static struct error *record(const struct sampler_options *options, struct sampling_result *result)
{
	static const struct live_source source = { .open = open_sampler,
						   .collect = collect,
						   .finish = finish,
						   .close = close_sampler,
						   .longest_turn_ms = LONGEST_TURN_MS };
	return live_record(&source, options, result);
}

const struct sampler sampler_bpf = { "bpf", "BPF", check, record };
