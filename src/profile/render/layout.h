/* Where each frame of a picture goes, in the profile's own unit. */
#pragma once

#include "profile/profile.h"

struct box {
	uint32_t frame;
	uint32_t depth;
	double start;
	double weight;
	double before; /* In a diff. */
};

struct box_list VEC_OF(struct box);
struct run_list VEC_OF(struct profile_run);

/* Both leave out boxes lighter than `least`, and add those of one depth from left to right. */

/* A flame graph: equal stacks are merged, and callees are in the order of their names. */
void layout_graph(const struct profile *profile, double least, struct box_list *out);
/* A flame chart: stacks are in the order of layout_runs(), and only neighbours merge. */
void layout_chart(const struct profile *profile, double least, struct box_list *out);

/*
 * The samples in time order, one thread after another in the order of their first samples. Interleaving threads that
 * ran at the same time would cut every frame into slivers.
 */
void layout_runs(const struct profile *profile, struct run_list *out);
