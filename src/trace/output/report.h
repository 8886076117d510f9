/* One or more aggregations, joined by key and sorted as DTrace sorts them. It is valid until one of them changes. */
#pragma once

#include "d/option/options.h"
#include "trace/output/aggregate.h"

/* What a cell is sorted by. */
struct rank {
	__int128 total;
	int64_t tie_breaker;
};

struct row {
	struct rank rank; /* Of the column that is compared first. */
	const char *key;
	uint32_t key_size;
	uint32_t index; /* Before sorting. */
};

struct report_order {
	bool by_key;
	bool reversed;
	uint32_t first_key;    /* Comparing starts with this key, and wraps around. */
	uint32_t first_column; /* The same for the aggregations. */
	bool skips_zero;       /* Rows that have nothing in `first_column` are left out. */
};

struct report {
	struct aggregate *const *columns;
	size_t column_count;
	struct report_order order;
	VEC(struct row) rows;
	VEC(const struct cell *) cells; /* For each row before sorting, one for each column. */
};

struct report_order report_order_of(const struct d_options *options);

void report_init(struct report *report, struct aggregate *const *columns, size_t count, struct report_order order);
void report_deinit(struct report *report);
#define AUTO_REPORT AUTO(report_deinit)

/* A zeroed cell if that aggregation lacks the key. */
static inline const struct cell *report_cell(const struct report *report, const struct row *row, size_t column)
{
	return report->cells.items[row->index * report->column_count + column];
}

/* Replaces the list's contents with the values of a key of `aggregate`. */
void load_keys(const struct aggregate *aggregate, const char *key, struct value_list *out);
