/*
 * The BPF sampler: stacks are walked in the kernel. Each CPU has one clock, whoever runs there, since a clock of a
 * thread's own would never go off in a thread that lives for less than a period. BPF turns other processes away.
 */
#include <bpf/libbpf.h>
#include <inttypes.h>

#include "abi/stack.h"
#include "base/clock.h"
#include "sampler/bpf_cpu.h"
#include "sampler/bpf_found.h"
#include "sampler/bpf_programs.h"
#include "stack/kernel_lookup.h"
#include "system/kernel/descriptors.h"
#include "system/kernel/perf_monitor.h"
#include "system/kernel/privilege.h"

/* The clock's ring gets no samples: only records of throttling. */
enum { CLOCK_RING_SIZE = 64 << 10, LONGEST_TURN_MS = 1000 };

struct bpf_sampler {
	struct live_run *run;
	struct sampler_programs programs;
	struct background warming_up;
	struct stacks *stacks;
	struct sample_batch batch;
	uint64_t start;
	uint64_t end;
	struct charge charge_before;

	struct perf_events *clock;
	struct perf_monitor *clock_monitor;
	uint64_t period_ns;
	uint64_t sample_count;	/* With those that were lost on their way here. */
	struct cpu_samples cpu; /* Only where waits are not timed. */

	/* Only where waits are timed. */
	struct perf_events *switches;
	int finding;
	struct lives lives;
};

static struct error *open_events(struct bpf_sampler *sampler, enum sampler_program which, struct perf_event_attr attr,
				 size_t ring_size, struct perf_events **out)
{
	AUTO_CLOSE int program = -1;
	TRY(programs_take(&sampler->programs, which, &program));
	attr.type = PERF_TYPE_SOFTWARE;
	TRY(perf_events_new(&attr, ring_size, out));
	perf_events_set_program(*out, take_fd(&program));
	return perf_events_add(*out, PERF_EVERY_PROCESS);
}

static struct error *open_all_events(struct bpf_sampler *sampler)
{
	enum sample_mode mode = sampler->run->options->mode;
	struct perf_event_attr clock = { .config = PERF_COUNT_SW_CPU_CLOCK,
					 .sample_period = sampler->period_ns,
					 .exclude_idle = true,
					 .disabled = true };
	struct perf_event_attr switches = { .config = PERF_COUNT_SW_CONTEXT_SWITCHES, .sample_period = 1 };
	if (mode != SAMPLE_OFF_CPU)
		TRY(open_events(sampler, PROGRAM_RUNNING, clock, CLOCK_RING_SIZE, &sampler->clock));
	if (mode != SAMPLE_ON_CPU)
		TRY(open_events(sampler, PROGRAM_LEAVING, switches, 0, &sampler->switches));
	return NULL;
}

/* A descendant that cannot be followed is sampled all the same, and its stacks say if they are cut. */
static void follow_descendant(struct bpf_sampler *sampler, pid_t pid)
{
	notice_error(sampler->run->options->notices, stacks_follow(sampler->stacks, pid, FOLLOW_DESCENDANTS));
}

/* Mappings are followed first, so that a child which becomes a target by its birth has inherited that too. */
static struct error *follow_targets(struct bpf_sampler *sampler)
{
	const struct live_run *run = sampler->run;
	const struct sampler_options *options = run->options;
	if (options->all) {
		TRY(stacks_follow(sampler->stacks, getpid(), FOLLOW_EVERYTHING));
		/* Or each sample of the thread that builds dowse's own tables would be a late copy, and hold it up. */
		stacks_preload(sampler->stacks, getpid());
	}
	for (size_t i = 0; !options->all && i < run->pids.count; i++) {
		if (i < run->named_count)
			TRY(stacks_follow(sampler->stacks, run->pids.items[i],
					  options->no_children ? FOLLOW_PROCESS : FOLLOW_DESCENDANTS));
		else
			follow_descendant(sampler, run->pids.items[i]);
	}
	return NULL;
}

static struct error *take_targets(struct bpf_sampler *sampler)
{
	const struct live_run *run = sampler->run;
	AUTO_VEC struct pid_list adopted = { 0 };
	TRY(programs_attach(&sampler->programs, run, &adopted));
	VEC_FOR (pid, &adopted) {
		if (!VEC_CONTAINS(&run->pids, *pid))
			follow_descendant(sampler, *pid);
	}
	return NULL;
}

static struct error *start_lives(struct bpf_sampler *sampler)
{
	sampler->lives.start = UINT64_MAX;
	sampler->lives.end = sampler->end;
	__atomic_store_n(&sampler->programs.shared->gap_at, 0, __ATOMIC_SEQ_CST);
	if (!sampler->programs.shared->held_pid)
		TRY(find_threads(sampler->finding, sampler->stacks, &sampler->lives));
	sampler->lives.start = monotonic_ns();
	return NULL;
}

static struct error *start(struct bpf_sampler *sampler)
{
	struct live_run *run = sampler->run;
	if (sampler->switches)
		TRY(programs_load_iterator(&sampler->programs, "sample_finding", &sampler->finding));
	programs_end_loading(&sampler->programs);
	if (sampler->clock) {
		perf_events_enable(sampler->clock);
		TRY(perf_monitor_start(sampler->clock, &sampler->clock_monitor));
	}
	TRY(require_spare_descriptors());
	VEC_PUSH(&run->urgent_fds, stacks_fd(sampler->stacks));
	if (sampler->switches) {
		VEC_PUSH(&run->urgent_fds, perf_events_fd(sampler->switches));
		TRY(start_lives(sampler));
	}
	programs_update_charge(&sampler->programs);
	sampler->charge_before = programs_charge(&sampler->programs);
	sampler->cpu.start = sampler->lives.start = sampler->start = monotonic_ns();
	return NULL;
}

static void warm_up(UNUSED struct background *background)
{
	perf_event_warm_up();
}

static void prepare_kernel_names(struct bpf_sampler *sampler)
{
	struct kernel_lookup *lookup = NULL;
	/* Without it the list names all frames, or says why it cannot. */
	if (!sampler->run->options->wakers)
		error_free(kernel_lookup_new(sampler->programs.runtime, &lookup));
	if (lookup)
		live_use_kernel_lookup(sampler->run, lookup);
	else
		live_expect_kernel(sampler->run);
}

static struct error *open_sampler(struct live_run *run, void **state)
{
	const struct sampler_options *options = run->options;
	struct bpf_sampler *sampler = *state = NEW(struct bpf_sampler);
	*sampler = (struct bpf_sampler){
		.run = run,
		.end = UINT64_MAX,
		.period_ns = NS_PER_SECOND / options->frequency,
		.cpu = { .run = run, .end = UINT64_MAX },
		.finding = -1,
		.lives = { .run = run, .wakers.store = live_store(run) },
	};
	if (!options->all)
		background_start(&sampler->warming_up, warm_up);
	programs_init(&sampler->programs, options);
	kernel_btf_prefetch(&sampler->programs.btf);
	TRY(programs_open(&sampler->programs));
	sampler->stacks = stacks_new(&(struct stacks_options){ .runtime = sampler->programs.runtime,
							       .btf = &sampler->programs.btf,
							       .names.notices = options->notices,
							       .max_frames = options->max_depth + MAX_KERNEL_FRAMES });
	programs_use_stacks(&sampler->programs, sampler->stacks);
	TRY(programs_start_loading(&sampler->programs));
	prepare_kernel_names(sampler);
	TRY(follow_targets(sampler));
	background_wait(&sampler->warming_up);
	TRY(open_all_events(sampler));
	if (options->wakers)
		TRY(wakers_check(&sampler->lives.wakers));
	TRY(take_targets(sampler));
	return start(sampler);
}

/* Once a change of state has been dropped no thread's state is known, so all lives end there and are found anew. */
static struct error *follow_lives(struct bpf_sampler *sampler, uint64_t now)
{
	struct sampler_shared *shared = sampler->programs.shared;
	struct lives *lives = &sampler->lives;
	const uint64_t gaps[] = { __atomic_load_n(&shared->gap_at, __ATOMIC_SEQ_CST), sampler->batch.gap_at };
	for (size_t i = 0; i < ARRAY_LEN(gaps); i++)
		lives->end = gaps[i] ? MIN(lives->end, gaps[i]) : lives->end;
	lives->ends_in_gap = lives->end < sampler->end;
	const struct stack_sample *stack = sampler->batch.stacks.samples.items;
	VEC_FOR (record, &sampler->batch.records)
		lives_apply(lives, &record->header, record->has_stack ? stack++ : NULL);
	sampler->run->result->lost += __atomic_exchange_n(&shared->lost_waits, 0, __ATOMIC_RELAXED);
	if (now < lives->end) {
		lives_flush(lives, now);
		return NULL;
	}
	lives_finish(lives);
	sampler->run->result->lost += lives->ends_in_gap;
	if (now >= sampler->end)
		return NULL;
	TRY(start_lives(sampler));
	lives_fill_gap(lives);
	return NULL;
}

static struct charge charge_since_start(const struct bpf_sampler *sampler)
{
	struct charge charge = programs_charge(&sampler->programs);
	charge.ns -= sampler->charge_before.ns;
	charge.samples -= sampler->charge_before.samples;
	return charge;
}

static struct error *collect(void *state)
{
	struct bpf_sampler *sampler = state;
	uint64_t now = monotonic_ns();
	stacks_take_samples(sampler->stacks, now, &sampler->batch);
	sampler->run->result->lost += sampler->batch.stacks.lost;
	sampler->sample_count += sampler->batch.stacks.lost;
	VEC_FOR (sample, &sampler->batch.stacks.samples)
		sampler->sample_count += sample->event.count;
	if (sampler->switches) {
		perf_events_drain(sampler->switches, NULL, NULL);
		TRY(follow_lives(sampler, now));
	} else {
		cpu_samples_add(&sampler->cpu, &sampler->batch, charge_since_start(sampler));
	}
	stacks_drain(sampler->stacks);
	return NULL;
}

/* The clocks know for how long they were throttled or absent, and the kernel's charge says whose time that was. */
static uint64_t missed_samples(const struct bpf_sampler *sampler)
{
	struct perf_coverage coverage = perf_events_coverage(sampler->clock);
	uint64_t due = sampler->run->result->cpu_ns / sampler->period_ns;
	return MIN(due - MIN(due, sampler->sample_count),
		   (coverage.throttled_ns + coverage.absent_ns) / sampler->period_ns);
}

static struct error *finish(void *state)
{
	struct bpf_sampler *sampler = state;
	sampler->cpu.end = sampler->end = monotonic_ns();
	sampler->lives.end = MIN(sampler->lives.end, sampler->end);
	/* Waits are counted for just this long. On a busy machine, the main loop's own times can be well inside these.
	 */
	sampler->run->result->elapsed_ns = sampler->end - sampler->start;
	programs_update_charge(&sampler->programs);
	sampler->run->result->cpu_ns = charge_since_start(sampler).ns;
	programs_detach(&sampler->programs);
	perf_monitor_stop(TAKE(sampler->clock_monitor));
	if (sampler->switches)
		perf_events_disable(sampler->switches);
	TRY(collect(sampler));
	if (sampler->clock)
		sampler->run->result->lost += missed_samples(sampler);

	struct stack_costs costs = stacks_costs(sampler->stacks);
	struct notices *notices = sampler->run->options->notices;
	notice(notices, NOTICE_DETAIL, "%" PRIu64 " stacks were copied, and walked in user space", costs.late_count);
	if (sampler->cpu.dropped)
		notice(notices, NOTICE_DETAIL, "%" PRIu64 " samples beyond the CPU time were dropped",
		       sampler->cpu.dropped);
	notice(notices, NOTICE_DETAIL, "taking samples cost %.1f ms in BPF", (double)costs.sampling_ns / NS_PER_MS);
	return NULL;
}

static void close_sampler(void *state)
{
	struct bpf_sampler *sampler = state;
	background_wait(&sampler->warming_up);
	perf_monitor_stop(sampler->clock_monitor);
	perf_events_free(sampler->clock);
	perf_events_free(sampler->switches);
	close_at_scope_end(&sampler->finding);
	cpu_samples_deinit(&sampler->cpu);
	lives_deinit(&sampler->lives);
	sample_batch_deinit(&sampler->batch);
	/* In this order, since the verifier may still be looking at the unwinder's maps. */
	programs_deinit(&sampler->programs);
	stacks_free(sampler->stacks);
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
