/*
 * Aggregations of stacks, as a recording.
 *
 * Keys that are not stacks become frames on the root side, in their order; then comes the user stack, and the kernel's
 * on top of it. The recording gets what is left at the end, and also what was cleared or truncated away after a
 * printa(), so that a script that reports every second gives the sum of its reports.
 */
#pragma once

#include "stack/recorder.h"
#include "trace/output/report.h"

struct collector {
	struct recorder *recorder;
	const char *only;	  /* The name of the one aggregation to take, or NULL. */
	bool labels_aggregations; /* There are several, so each gets a root frame. */
};

bool aggregation_is_collectable(const struct aggregation *aggregation);

/* Starts the recording, in the unit that the program counts. */
void collector_init(struct collector *collector, struct recorder *recorder, const char *only,
		    const struct program *program);

void collector_add(struct collector *collector, const struct aggregate *aggregate, const char *key,
		   const struct cell *cell);
void collector_add_all(struct collector *collector, const struct aggregate *aggregate);
