/*
 * One row of an aggregation, as DTrace and bpftrace print it: plain keys and stacks in any order, and a value. The keys
 * become the first frame, then come the user stacks, and then the kernel stacks that they called.
 */
#pragma once

#include "profile/format/import.h"

struct keyed_row {
	struct import *import;
	struct buf keys;
	struct index_list user; /* All three are leaf first. */
	struct index_list kernel;
	struct index_list open; /* The stack being read. */
	bool open_is_kernel;
};

void keyed_row_deinit(struct keyed_row *row);
void keyed_row_clear(struct keyed_row *row);
size_t keyed_row_depth(const struct keyed_row *row);

/* Neither tool says whose a stack is. One frame that is surely the kernel's settles it for the whole stack. */
MUST_USE struct error *keyed_row_add_frame(struct keyed_row *row, struct frame frame, bool is_surely_kernel);
void keyed_row_end_stack(struct keyed_row *row);
/* Counts the row, and clears it. */
MUST_USE struct error *keyed_row_finish(struct keyed_row *row, double value);

/* Whether `text` is a number and nothing else. */
MUST_USE bool keyed_scan_value(const char *text, double *value);
