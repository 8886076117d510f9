/* Where a function enters and leaves a part of itself, such as an inlined call, that the optimiser has mixed with it.
 */
#pragma once

#include "trace/provider/user/body.h"

enum side {
	SIDE_UNKNOWN,
	SIDE_LIKELY_INSIDE, /* It belongs to the part, but may have been moved out of it. */
	SIDE_INSIDE,	    /* It runs only while the part does. */
	SIDE_OUTSIDE,	    /* It runs only while the part does not. */
	SIDE_BARRIER,	    /* The part has not ended while this can be reached, but no exit is sought beyond it. */
};

struct flow_mark {
	enum side side;
	bool is_resumption; /* If no known path leads here, a switch inside does. */
};

struct instruction_indexes VEC_OF(size_t);

/* One of `entries` runs whenever the part starts, and one of `exits` whenever it has ended. Any may run more often. */
struct crossings {
	struct instruction_indexes entries;
	struct instruction_indexes exits;
	bool ends_in_tail_call; /* Then it may also last until the function's result. */
};

/* `marks` has one for each instruction. */
void crossings_find(const struct body *body, const struct flow_mark *marks, struct crossings *out);
void crossings_deinit(struct crossings *crossings);
/* Keeps those from which every path is outside before it could be inside. */
void flow_drop_what_leads_inside(const struct body *body, const struct flow_mark *marks,
				 struct instruction_indexes *indexes);
