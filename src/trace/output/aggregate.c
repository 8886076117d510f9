#include "trace/output/aggregate.h"

typedef unsigned __int128 uint128;

static void add_power_bounds(struct aggregate *aggregate)
{
	for (int shift = QUANTIZE_ZERO_BUCKET - 1; shift >= 0; shift--)
		VEC_PUSH(&aggregate->bounds, -((int64_t)1 << shift));
	VEC_PUSH(&aggregate->bounds, 0);
	for (int shift = 0; aggregate->bounds.count < QUANTIZE_BUCKETS; shift++)
		VEC_PUSH(&aggregate->bounds, (int64_t)1 << shift);
}

/* In both linear kinds the first bucket holds what is below its bound, and the others what is at or above theirs. */
static void add_linear_bounds(struct aggregate *aggregate, const struct linear_scale *scale)
{
	VEC_PUSH(&aggregate->bounds, scale->base);
	for (int64_t level = 0; level <= scale->levels; level++)
		VEC_PUSH(&aggregate->bounds, scale->base + level * scale->step);
}

static void add_log_linear_bounds(struct aggregate *aggregate, const struct log_linear_scale *scale)
{
	uint64_t bound = 1;
	for (unsigned magnitude = 0; magnitude < scale->low; magnitude++)
		bound *= scale->factor;
	VEC_PUSH(&aggregate->bounds, bound);
	for (unsigned magnitude = scale->low; magnitude <= scale->high; magnitude++) {
		uint64_t end = bound * scale->factor;
		for (uint64_t step = MAX(end / scale->steps, 1); bound < end; bound += step)
			VEC_PUSH(&aggregate->bounds, bound);
	}
	VEC_PUSH(&aggregate->bounds, bound);
}

void aggregate_init(struct aggregate *aggregate, const struct aggregation *aggregation)
{
	*aggregate = (struct aggregate){ .aggregation = aggregation, .normal = 1 };
	if (aggregation->kind == AGGREGATE_QUANTIZE)
		add_power_bounds(aggregate);
	else if (aggregation->kind == AGGREGATE_LQUANTIZE)
		add_linear_bounds(aggregate, &aggregation->linear);
	else if (aggregation->kind == AGGREGATE_LLQUANTIZE)
		add_log_linear_bounds(aggregate, &aggregation->log_linear);
}

void aggregate_deinit(struct aggregate *aggregate)
{
	aggregate_remove_all(aggregate);
	vec_deinit(&aggregate->cells);
	vec_deinit(&aggregate->bounds);
}

static int64_t *find_bucket(struct cell *cell, uint32_t bucket)
{
	if (!cell->length)
		cell->first = bucket;
	if (bucket - cell->first >= cell->length) {
		uint32_t first = MIN(cell->first, bucket);
		uint32_t length = MAX(cell->first + cell->length, bucket + 1) - first;
		int64_t *buckets = xcalloc(length, sizeof(*buckets));
		if (cell->length)
			memcpy(buckets + (cell->first - first), cell->buckets, cell->length * sizeof(*buckets));
		free(cell->buckets);
		*cell = (struct cell){ .buckets = buckets, .first = first, .length = length };
	}
	return &cell->buckets[bucket - cell->first];
}

static struct tally *find_tally(struct cell *cell, uint32_t bucket)
{
	uint32_t low = 0;
	for (uint32_t high = cell->tally_count; low < high;) {
		uint32_t middle = low + (high - low) / 2;
		if (cell->tallies[middle].bucket < bucket)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < cell->tally_count && cell->tallies[low].bucket == bucket)
		return &cell->tallies[low];
	if (cell->tally_count == cell->tally_room) {
		cell->tally_room += cell->tally_room / 2 + 1;
		cell->tallies = xreallocarray(cell->tallies, cell->tally_room, sizeof(struct tally));
	}
	memmove(&cell->tallies[low + 1], &cell->tallies[low], (cell->tally_count++ - low) * sizeof(struct tally));
	cell->tallies[low] = (struct tally){ .highest = INT64_MIN, .bucket = bucket };
	return &cell->tallies[low];
}

/* Sums wrap around, as they do in the kernel. */
static void add_to(int64_t *total, int64_t more)
{
	*total = (int64_t)((uint64_t)*total + (uint64_t)more);
}

static uint128 from_halves(const uint64_t halves[2])
{
	return (uint128)halves[1] << 64 | halves[0];
}

void aggregate_add(struct aggregate *aggregate, const struct buf *key, uint32_t bucket,
		   const struct aggregate_value *part)
{
	bool added;
	struct table_entry *entry = table_insert(&aggregate->keys, buf_text(key), key->size, &added);
	if (added)
		VEC_PUSH(&aggregate->cells, { 0 });
	struct cell *cell = &aggregate->cells.items[entry - aggregate->keys.entries.items];

	enum aggregation_kind kind = aggregate->aggregation->kind;
	if (aggregate_is_histogram(aggregate)) {
		add_to(find_bucket(cell, bucket), part->value);
	} else if (kind == AGGREGATE_PERCENTILE) {
		struct tally *tally = find_tally(cell, bucket);
		tally->highest = MAX(tally->highest, part->value);
		add_to(&tally->count, part->count);
		add_to(&cell->count, part->count);
	} else if (kind == AGGREGATE_MIN || kind == AGGREGATE_MAX) {
		if (!cell->count || (kind == AGGREGATE_MIN ? part->value < cell->value : part->value > cell->value))
			cell->value = part->value;
		cell->count = 1;
	} else {
		add_to(&cell->count, part->count);
		add_to(&cell->value, part->value);
		uint128 squares = from_halves(cell->squares) + from_halves(part->squares);
		cell->squares[0] = (uint64_t)squares;
		cell->squares[1] = (uint64_t)(squares >> 64);
	}
}

static void clear_cell(const struct aggregate *aggregate, struct cell *cell)
{
	if (aggregate_is_histogram(aggregate))
		free(cell->buckets);
	else if (aggregate->aggregation->kind == AGGREGATE_PERCENTILE)
		free(cell->tallies);
	*cell = (struct cell){ 0 };
}

void aggregate_clear(struct aggregate *aggregate)
{
	VEC_FOR (cell, &aggregate->cells)
		clear_cell(aggregate, cell);
}

void aggregate_remove_all(struct aggregate *aggregate)
{
	aggregate_clear(aggregate);
	aggregate->cells.count = 0;
	table_deinit(&aggregate->keys);
}

void aggregate_remove(struct aggregate *aggregate, const void *key, size_t key_size)
{
	struct table_entry *entry = table_find(&aggregate->keys, key, key_size);
	struct cell *cell = &aggregate->cells.items[entry - aggregate->keys.entries.items];
	clear_cell(aggregate, cell);
	*cell = aggregate->cells.items[--aggregate->cells.count];
	table_remove(&aggregate->keys, entry);
}

static uint64_t square_root(uint128 square)
{
	uint64_t root = 0;
	for (uint64_t bit = (uint64_t)1 << 63; bit; bit >>= 1) {
		if ((uint128)(root | bit) * (root | bit) <= square)
			root |= bit;
	}
	return root;
}

/* The mean of the squares less the square of the mean, each rounded down first, so that it agrees with DTrace's. */
static int64_t standard_deviation(const struct cell *cell, int64_t normal)
{
	uint128 mean_square = from_halves(cell->squares) / normal / normal / cell->count;
	__int128 mean = cell->value / normal / cell->count;
	uint128 squared_mean = mean * mean;
	return mean_square > squared_mean ? (int64_t)square_root(mean_square - squared_mean) : 0;
}

/* The highest value in the bucket of the nearest rank: one that was seen, and never below the true one. */
static int64_t nearest_rank(const struct cell *cell, uint32_t parts)
{
	int64_t rank = (int64_t)(((__int128)cell->count * parts + PERCENTILE_WHOLE - 1) / PERCENTILE_WHOLE);
	int64_t seen = 0;
	for (uint32_t i = 0; i < cell->tally_count; i++) {
		add_to(&seen, cell->tallies[i].count);
		if (seen >= MAX(rank, 1))
			return cell->tallies[i].highest;
	}
	return 0;
}

int64_t cell_number(const struct aggregate *aggregate, const struct cell *cell, int64_t normal)
{
	switch (aggregate->aggregation->kind) {
	case AGGREGATE_AVG:
		return cell->count > 0 ? cell->value / normal / cell->count : 0;
	case AGGREGATE_STDDEV:
		return cell->count > 0 ? standard_deviation(cell, normal) : 0;
	case AGGREGATE_PERCENTILE:
		return nearest_rank(cell, aggregate->aggregation->percentile.parts) / normal;
	default:
		return cell->value / normal;
	}
}

bool cell_used_buckets(const struct cell *cell, struct bucket_range *out)
{
	uint32_t start = 0;
	uint32_t end = cell->length;
	while (start < end && !cell->buckets[start])
		start++;
	while (start < end && !cell->buckets[end - 1])
		end--;
	*out = (struct bucket_range){ cell->first + start, cell->first + end - 1 };
	return start < end;
}

struct bucket_range cell_shown_buckets(const struct aggregate *aggregate, const struct cell *cell)
{
	struct bucket_range used;
	if (!cell_used_buckets(cell, &used)) {
		enum aggregation_kind kind = aggregate->aggregation->kind;
		uint32_t middle = kind == AGGREGATE_QUANTIZE ? QUANTIZE_ZERO_BUCKET : kind == AGGREGATE_LQUANTIZE;
		used = (struct bucket_range){ middle, middle };
	}
	return (struct bucket_range){ used.first ? used.first - 1 : 0,
				      MIN(used.last + 1, aggregate->bounds.count - 1) };
}
