/* All the aggregations of a program, and the actions on them. */
#pragma once

#include "trace/output/collect.h"
#include "trace/output/editor.h"
#include "trace/output/listener.h"

struct aggregates {
	const struct layout *layout;
	struct page *page;
	struct collector collector; /* Left zeroed if everything is printed. */
	struct editor *editor;	    /* Or NULL. */
	struct listener *listener;  /* Or NULL. */
	VEC(struct aggregate) all;  /* By id. */
	struct buf key;
};

void aggregates_init(struct aggregates *aggregates, const struct program *program, const struct layout *layout,
		     struct page *page);
void aggregates_deinit(struct aggregates *aggregates);

MUST_USE struct error *aggregates_update(struct aggregates *aggregates, const struct aggregate_update *update);

void aggregates_printa(struct aggregates *aggregates, const struct action *action);
void aggregates_clear(struct aggregates *aggregates, const struct aggregation *aggregation);
/* Keeps the `kept` largest values, or the smallest if it is negative. */
void aggregates_trunc(struct aggregates *aggregates, const struct aggregation *aggregation, int64_t kept);
MUST_USE struct error *aggregates_normalize(struct aggregates *aggregates, const struct aggregation *aggregation,
					    int64_t normal);

/* Prints those that the script never printed, and completes the profile. */
void aggregates_finish(struct aggregates *aggregates);
