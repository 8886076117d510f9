/*
 * A clock also goes off in time that the kernel does not charge to the thread that it finds: what a hypervisor steals,
 * on some kernels interrupts, and the moments in which a thread makes way for one that it has woken, such as dowse's.
 * And it misses some that is charged, around each switch: see note_hidden_time() in BPF. Either can reach a tenth of
 * the total. Samples that are lost, throttled or late leave time unsampled too.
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

/* Returns how many times the next one is picked. */
static size_t picks_next(struct picker *picker)
{
	picker->owed += picker->wanted;
	size_t picks = picker->owed / picker->count;
	picker->owed %= picker->count;
	return picks;
}

static void add_period(struct cpu_samples *cpu, struct stack_sample sample, uint64_t period_ns)
{
	if (sample.event.time < cpu->start || sample.event.time > cpu->end)
		return;
	sample.event.time -= MIN(period_ns, sample.event.time - 1);
	sample.event.duration = sample.event.weight = period_ns;
	live_add(cpu->run, &sample);
}

/* Shares so many periods out among the threads and times of the records. */
static void spread(struct cpu_samples *cpu, const struct sample_headers *records, size_t periods, uint64_t period_ns)
{
	struct picker fills = { .wanted = periods, .count = records->count };
	VEC_FOR (header, records) {
		size_t picks = picks_next(&fills);
		struct event event = { .time = header->time, .cpu = header->cpu, .is_unsampled = true };
		if (picks)
			add_period(cpu, (struct stack_sample){ .event = event, .thread = sample_thread_of(header) },
				   picks * period_ns);
		cpu->unsampled += picks;
	}
}

/* What switches cannot have hidden is taken to be of the threads that were sampled meanwhile. */
static void add_unsampled(struct cpu_samples *cpu, size_t shortfall, uint64_t period_ns)
{
	size_t hidden = cpu->sampled.count ? MIN(shortfall, cpu->hidden.count) : shortfall;
	spread(cpu, &cpu->hidden, hidden, period_ns);
	spread(cpu, &cpu->sampled, shortfall - hidden, period_ns);
	cpu->hidden.count = 0;
	if (cpu->sampled.count) {
		cpu->sampled.items[0] = *VEC_LAST(&cpu->sampled);
		cpu->sampled.count = 1;
	}
}

void cpu_samples_add(struct cpu_samples *cpu, const struct sample_batch *batch, struct charge charge)
{
	const uint64_t period_ns = NS_PER_SECOND / cpu->run->options->frequency;
	const int64_t due = (int64_t)(charge.ns / period_ns), slack = due / PARTS + 2 * (int64_t)charge.cpu_count;
	cpu->lost += batch->stacks.lost;
	const int64_t surplus = (int64_t)(charge.samples + cpu->unsampled - cpu->dropped - cpu->lost) - due;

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
		else if (record->header.action == THREAD_SAMPLED && record->header.time >= cpu->start &&
			 record->header.time <= cpu->end)
			VEC_PUSH(&cpu->sampled, record->header);
	}
	if (due >= cpu->settled + PERIODS_TO_SETTLE || cpu->end != UINT64_MAX) {
		add_unsampled(cpu, MAX(-surplus - slack, 0), period_ns);
		cpu->settled = due;
	}
}

void cpu_samples_deinit(struct cpu_samples *cpu)
{
	vec_deinit(&cpu->hidden);
	vec_deinit(&cpu->sampled);
}
