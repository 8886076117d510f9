#include "trace/output/report.h"

static const struct cell absent_cell;

struct report_order report_order_of(const struct d_options *options)
{
	return (struct report_order){ options->aggsortkey, options->aggsortrev, options->aggsortkeypos,
				      options->aggsortpos, options->aggskipzero };
}

void load_keys(const struct aggregate *aggregate, const char *key, struct value_list *out)
{
	const struct type_list *types = &aggregate->aggregation->keys;
	VEC_RESERVE(out, types->count);
	out->count = types->count;
	for (size_t i = 0; i < types->count; i++)
		key = value_load(key, types->items[i], &out->items[i]);
}

/* The value that stands for all those in a bucket. */
static int64_t bucket_weight(const struct aggregate *aggregate, uint32_t bucket)
{
	enum aggregation_kind kind = aggregate->aggregation->kind;
	bool is_underflow = kind != AGGREGATE_QUANTIZE && bucket == 0;
	bool is_overflow = kind == AGGREGATE_LQUANTIZE && bucket == aggregate->bounds.count - 1;
	return aggregate->bounds.items[bucket] - is_underflow + is_overflow;
}

/* Histograms go by the sum of their values, then by how many values add nothing to that sum. */
static struct rank rank_of(const struct aggregate *aggregate, const struct cell *cell)
{
	if (!aggregate_is_histogram(aggregate))
		return (struct rank){ .total = cell_number(aggregate, cell, 1) };
	struct rank rank = { 0 };
	for (uint32_t i = 0; i < cell->length; i++) {
		uint32_t bucket = cell->first + i;
		int64_t weight = bucket_weight(aggregate, bucket);
		if (__builtin_add_overflow(rank.total, (__int128)weight * cell->buckets[i], &rank.total))
			break;
		if (aggregate->aggregation->kind == AGGREGATE_LLQUANTIZE ? bucket == 0 : weight == 0)
			rank.tie_breaker = cell->buckets[i];
	}
	return rank;
}

static int compare_ranks(struct rank a, struct rank b)
{
	return a.total != b.total ? COMPARE(a.total, b.total) : COMPARE(a.tie_breaker, b.tie_breaker);
}

static int compare_values(const struct report *report, const struct row *a, const struct row *b)
{
	int order = compare_ranks(a->rank, b->rank);
	for (size_t i = 1; !order && i < report->column_count; i++) {
		size_t column = (report->order.first_column + i) % report->column_count;
		const struct aggregate *aggregate = report->columns[column];
		order = compare_ranks(rank_of(aggregate, report_cell(report, a, column)),
				      rank_of(aggregate, report_cell(report, b, column)));
	}
	return order;
}

static int compare_keys(const struct report *report, const char *a, const char *b)
{
	const struct type_list *types = &report->columns[0]->aggregation->keys;
	int order_before = 0; /* Of the keys ahead of `first_key`, which count last. */
	for (size_t i = 0; i < types->count; i++) {
		struct value left, right;
		a = value_load(a, types->items[i], &left);
		b = value_load(b, types->items[i], &right);
		int order = value_compare(&left, &right);
		if (order && i >= report->order.first_key)
			return order;
		if (!order_before)
			order_before = order;
	}
	return order_before;
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct report *report = context;
	const struct row *a = report->order.reversed ? right : left;
	const struct row *b = report->order.reversed ? left : right;
	int order = report->order.by_key ? 0 : compare_values(report, a, b);
	return order ? order : compare_keys(report, a->key, b->key);
}

static const struct cell *find_cell(const struct aggregate *aggregate, const struct table_entry *key)
{
	const struct table_entry *entry = table_find(&aggregate->keys, key->key, key->key_size);
	return entry ? &aggregate->cells.items[entry - aggregate->keys.entries.items] : &absent_cell;
}

/* Adds a row for each key of the column that no earlier column has. */
static void add_rows(struct report *report, size_t column)
{
	const struct aggregate *aggregate = report->columns[column];
	for (size_t i = 0; i < aggregate->cells.count; i++) {
		const struct table_entry *key = &aggregate->keys.entries.items[i];
		size_t earlier = 0;
		while (earlier < column && find_cell(report->columns[earlier], key) == &absent_cell)
			earlier++;
		if (earlier < column)
			continue;
		for (size_t other = 0; other < report->column_count; other++) {
			VEC_PUSH(&report->cells, other < column	   ? &absent_cell
						 : other == column ? &aggregate->cells.items[i]
								   : find_cell(report->columns[other], key));
		}
		struct row row = { .key = key->key, .key_size = key->key_size, .index = report->rows.count };
		size_t first = report->order.first_column;
		row.rank = rank_of(report->columns[first], report_cell(report, &row, first));
		if (report->order.skips_zero && !row.rank.total && !row.rank.tie_breaker)
			report->cells.count -= report->column_count;
		else
			VEC_PUSH(&report->rows, row);
	}
}

void report_init(struct report *report, struct aggregate *const *columns, size_t count, struct report_order order)
{
	if (order.first_column >= count)
		order.first_column = 0;
	*report = (struct report){ .columns = columns, .column_count = count, .order = order };
	for (size_t column = 0; column < count; column++)
		add_rows(report, column);
	if (report->rows.count > 1)
		qsort_r(report->rows.items, report->rows.count, sizeof(struct row), compare_rows, report);
}

void report_deinit(struct report *report)
{
	vec_deinit(&report->rows);
	vec_deinit(&report->cells);
}
