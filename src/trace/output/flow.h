/*
 * Flow indentation, kept for each thread.
 *
 * When several clauses record one firing, the first shows an entry's arrow and the last a return's, so that the others
 * fall inside the call.
 */
#pragma once

#include "trace/output/layout.h"

struct flows {
	struct table threads;
};

void flows_deinit(struct flows *flows);

enum flow flow_of_probe(const struct probe *probe);
/* Whether `next` can be a later clause of the firing that made `record`. */
bool flow_continues(const struct clause_record *record, const struct clause_record *next);
/* `is_last` tells whether the record is thought to end its firing. */
struct record_heading flows_step(struct flows *flows, const struct clause_record *record, bool is_last);
