/*
 * Aggregations of stacks, as a profile.
 *
 * Keys that are not stacks become frames on the root side, in their order; then comes the user stack, and the kernel's
 * on top of it. The profile gets what is left at the end, and also what was cleared or truncated away after a
 * printa(), so that a script that reports every second gives the sum of its reports.
 */
#pragma once

#include "trace/output/report.h"

struct collector {
	struct profile *profile;
	const char *only; /* The name of the one aggregation to take, or NULL. */
	struct names *names;
	bool labels_aggregations; /* There are several, so each gets a root frame. */
};

bool aggregation_is_collectable(const struct aggregation *aggregation);

/* Also names the profile's unit after what the program counts. */
void collector_init(struct collector *collector, struct profile *profile, const char *only, struct names *names,
		    const struct program *program);

void collector_add(struct collector *collector, const struct aggregate *aggregate, const char *key,
		   const struct cell *cell);
void collector_add_all(struct collector *collector, const struct aggregate *aggregate);
