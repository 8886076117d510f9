/* Moving records and aggregation updates from the kernel to the consumer. */
#pragma once

#include "trace/session/losses.h"
#include "trace/session/policy.h"
#include "trace/session/queue.h"

struct pump {
	struct session *session;
	struct consumer *consumer;
	struct record_queue queue;
	struct policy policy;
	struct losses losses;
	/* When each was last done. */
	uint64_t drained_records;
	uint64_t drained_aggregates;
	uint64_t reported_losses;
	/* Marks of late stacks: at the last complete pass, and of those that only aggregations can still hold. */
	uint64_t late_mark;
	uint64_t late_mark_passed;
};

MUST_USE struct error *pump_init(struct pump *pump, struct session *session, struct consumer *consumer);
void pump_deinit(struct pump *pump);

/* How long until pump_when_due() has work, unless the kernel asks sooner. */
uint64_t pump_patience(const struct pump *pump);
MUST_USE struct error *pump_when_due(struct pump *pump);
/* What BEGIN recorded, without waiting for the rate. */
MUST_USE struct error *pump_begun(struct pump *pump, uint64_t end_of_begin);
/* Everything, once no probe can fire. */
MUST_USE struct error *pump_all(struct pump *pump);
/* The same, and then what bufpolicy=ring has kept. */
MUST_USE struct error *pump_finish(struct pump *pump);
