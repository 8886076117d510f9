/*
 * A clock also goes off in time that the kernel does not charge to the thread that it finds: what a hypervisor steals,
 * on some kernels interrupts, and the moments in which a thread makes way for one that it has woken, such as dowse's.
 * And it misses some that is charged, around each switch: see note_hidden_time() in BPF. Either can reach a tenth of
 * the total.
 */
#include "sampler/bpf_cpu.h"

#include "base/clock.h"

/* A difference below one part in so many may be chance, and is left as it is. */
enum { PARTS = 50 };
/* Over fewer, chance alone would often leave a sliver of unsampled time. */
enum { PERIODS_TO_SETTLE = 4000 };

/* Picks `wanted` out of `count`, evenly spread. */
struct picker {
	size_t wanted;
	size_t count;
	size_t owed;
};

static bool picks_next(struct picker *picker)
{
	picker->owed += picker->wanted;
	if (picker->owed < picker->count)
		return false;
	picker->owed -= picker->count;
	return true;
}

static void add_period(struct cpu_samples *cpu, struct stack_sample sample, uint64_t period_ns)
{
	if (sample.event.time < cpu->start || sample.event.time > cpu->end)
		return;
	sample.event.time -= period_ns;
	sample.event.duration = sample.event.weight = period_ns;
	live_add(cpu->run, &sample);
}

static void add_unsampled(struct cpu_samples *cpu, int64_t shortfall, uint64_t period_ns)
{
	struct picker fills = { .wanted = MIN((size_t)MAX(shortfall, 0), cpu->hidden.count),
				.count = cpu->hidden.count };
	cpu->unsampled += fills.wanted;
	VEC_FOR (header, &cpu->hidden) {
		struct event event = { .time = header->time, .cpu = header->cpu, .is_unsampled = true };
		if (picks_next(&fills))
			add_period(cpu, (struct stack_sample){ .event = event, .thread = sample_thread_of(header) },
				   period_ns);
	}
	cpu->hidden.count = 0;
}

void cpu_samples_add(struct cpu_samples *cpu, const struct sample_batch *batch, struct charge charge)
{
	const uint64_t period_ns = NS_PER_SECOND / cpu->run->options->frequency;
	const int64_t due = (int64_t)(charge.ns / period_ns), slack = due / PARTS + 2 * (int64_t)charge.cpu_count;
	const int64_t surplus = (int64_t)(charge.samples + cpu->unsampled - cpu->dropped) - due;

	struct picker drops = { .count = batch->stacks.samples.count };
	drops.wanted = MIN((size_t)MAX(surplus - slack, 0), drops.count / 2);
	cpu->dropped += drops.wanted;
	VEC_FOR (sample, &batch->stacks.samples) {
		if (!picks_next(&drops))
			add_period(cpu, *sample, period_ns);
	}

	VEC_FOR (record, &batch->records) {
		if (record->header.action == THREAD_HIDDEN)
			VEC_PUSH(&cpu->hidden, record->header);
	}
	if (due >= cpu->settled + PERIODS_TO_SETTLE || cpu->end != UINT64_MAX) {
		add_unsampled(cpu, -surplus - slack, period_ns);
		cpu->settled = due;
	}
}

void cpu_samples_deinit(struct cpu_samples *cpu)
{
	vec_deinit(&cpu->hidden);
}
