/* Telling the user of faults and drops, in DTrace's words, and summing them up for the results that they touch. */
#pragma once

#include "trace/session/state.h"

struct losses {
	const struct session *session;
	struct consumer *consumer;
	struct drop_counts *reported; /* For each CPU. */
	struct drop_counts totals;
	uint64_t total;
	uint64_t faults;
	uint64_t announced; /* What losses_count() gave when `summary` was made. */
	struct buf summary;
	bool handles_faults;
	bool has_explained_user_fault;
};

void losses_init(struct losses *losses, const struct session *session, struct consumer *consumer);
void losses_deinit(struct losses *losses);

/* Counts drops that were not BPF's doing. */
void losses_add(struct losses *losses, enum drop_kind kind, unsigned cpu, uint64_t count);
/* Reports the drops since the last call. */
MUST_USE struct error *losses_report(struct losses *losses);
MUST_USE struct error *losses_report_fault(struct losses *losses, const struct record_header *record);
/* Of all that has been lost so far. D's lost() gives the same from now on. */
uint64_t losses_count(struct losses *losses);
/* If there is anything new, updates the summary and gives it to the consumer. */
void losses_announce(struct losses *losses);
