/*
 * Records reach the ring in the order that their clauses ended, not that of their timestamps. Each pass notes the time,
 * waits for the firings then under way, and empties the ring: all records up to that time are now in hand, and can go
 * out in order. Later ones wait for the next pass.
 */
#include "trace/session/pump.h"

#include "base/clock.h"
#include "stack/stacks.h"
#include "trace/session/aggregates.h"
#include "trace/session/leases.h"

/* A firing that was preempted must not stall the pump, and holds the output back only so long. */
#define LONGEST_WAIT (2 * NS_PER_MS)
#define LONGEST_DELAY NS_PER_SECOND

struct error *pump_init(struct pump *pump, struct session *session, struct consumer *consumer)
{
	uint64_t now = monotonic_ns();
	*pump = (struct pump){ session, consumer, .drained_records = now, .drained_aggregates = now };
	losses_init(&pump->losses, session, consumer);
	TRY(policy_init(&pump->policy, session));
	return queue_init(&pump->queue, maps_fd(&session->maps, "ring"), session->maps.layout.ring_size);
}

void pump_deinit(struct pump *pump)
{
	queue_deinit(&pump->queue);
	policy_deinit(&pump->policy);
	losses_deinit(&pump->losses);
}

static struct error *deliver(struct pump *pump, const struct record_header *header)
{
	const struct enabling *enabling = &pump->session->enablings.items[header->epid - 1];
	const struct clause_record record = { header, enabling->probe, enabling->clause, header + 1,
					      header->size - sizeof(*header) };
	if (compiled_clause_of(pump->session, header->epid)->uses_aggregations)
		losses_announce(&pump->losses);
	return pump->consumer->record(pump->consumer, &record);
}

static struct error *handle(struct pump *pump, const struct record_header *record)
{
	if (record->kind == RECORD_FAULT)
		return losses_report_fault(&pump->losses, record);
	enum verdict verdict = policy_admit(&pump->policy, record);
	if (verdict == VERDICT_DROP)
		losses_add(&pump->losses, DROP_PRINCIPAL, record->cpu, 1);
	return verdict == VERDICT_DELIVER ? deliver(pump, record) : NULL;
}

/* Whether a stack's id can turn up long after its firing. */
static bool keeps_stacks(const struct session *session)
{
	VEC_FOR (variable, &session->program->variables) {
		const struct type *type = (*variable)->type;
		if ((*variable)->scope != SCOPE_CLAUSE && !type_is_scalar(type) && type->kind != TYPE_STRING)
			return true;
	}
	return session->compiled.speculates || session->options->bufpolicy == BUFFER_RING;
}

static struct error *drain_aggregates(struct pump *pump)
{
	pump->drained_aggregates = monotonic_ns();
	TRY(aggregates_drain(&pump->session->maps, pump->consumer));
	if (pump->late_mark_passed && !keeps_stacks(pump->session))
		stacks_forget_late(pump->session->stacks, pump->late_mark_passed);
	return NULL;
}

static struct error *drain_records(struct pump *pump, uint64_t up_to)
{
	struct record_queue *queue = &pump->queue;
	queue_fill(queue);
	size_t ready = 0;
	bool needs_aggregates = false;
	for (; ready < queue->records.count && queue->records.items[ready].time <= up_to; ready++)
		needs_aggregates |= compiled_clause_of(pump->session, queue_at(queue, ready)->epid)->uses_aggregations;
	if (needs_aggregates)
		TRY(drain_aggregates(pump));
	for (size_t i = 0; i < ready; i++)
		TRY(handle(pump, queue_at(queue, i)));
	queue_remove(queue, ready);
	return pump->consumer->flush(pump->consumer);
}

static uint64_t time_left(uint64_t last, uint64_t period, uint64_t now)
{
	return period - MIN(period, now - last);
}

uint64_t pump_patience(const struct pump *pump)
{
	const struct d_options *options = pump->session->options;
	uint64_t now = monotonic_ns();
	return MIN(time_left(pump->drained_records, options->switchrate.value, now),
		   time_left(pump->drained_aggregates, options->aggrate.value, now));
}

struct error *pump_when_due(struct pump *pump)
{
	const struct d_options *options = pump->session->options;
	volatile struct control *control = maps_control(&pump->session->maps);
	uint64_t now = monotonic_ns();
	/* A printa() asks for a pass at once, so that it shows its own interval. A slower rate says not to. */
	bool pressed = control->pressed;
	bool wanted = pressed || (control->woken && options->switchrate.value <= DEFAULT_SWITCHRATE_NS);

	if (pressed || !time_left(pump->drained_aggregates, options->aggrate.value, now)) {
		control->pressed = false;
		TRY(drain_aggregates(pump));
	}
	if (wanted || !time_left(pump->drained_records, options->switchrate.value, now)) {
		control->woken = false;
		control->wall_clock_offset = clock_ns(CLOCK_REALTIME) - monotonic_ns();
		pump->drained_records = now;
		uint64_t late_mark = stacks_late_mark(pump->session->stacks);
		bool is_complete = leases_wait(&pump->session->maps, LONGEST_WAIT);
		TRY(drain_records(pump, is_complete ? now : now - MIN(now, LONGEST_DELAY)));
		if (is_complete) {
			pump->late_mark_passed = pump->late_mark;
			pump->late_mark = late_mark;
		}
	}
	losses_count(&pump->losses);
	if (time_left(pump->reported_losses, options->statusrate.value, now))
		return NULL;
	pump->reported_losses = now;
	return losses_report(&pump->losses);
}

struct error *pump_begun(struct pump *pump, uint64_t end_of_begin)
{
	return drain_records(pump, end_of_begin);
}

struct error *pump_all(struct pump *pump)
{
	leases_wait(&pump->session->maps, WAIT_FOREVER);
	TRY(drain_aggregates(pump));
	return drain_records(pump, UINT64_MAX);
}

struct error *pump_finish(struct pump *pump)
{
	TRY(pump_all(pump));
	for (const struct record_header *record; (record = policy_take_oldest(&pump->policy));)
		TRY(deliver(pump, record));
	TRY(losses_report(&pump->losses));
	losses_announce(&pump->losses);
	return pump->consumer->finish(pump->consumer);
}
