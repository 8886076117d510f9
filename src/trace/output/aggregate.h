/* What each aggregation holds so far: the kernel's updates, merged by key. */
#pragma once

#include "abi/record.h"
#include "d/lang/tree.h"
#include "trace/output/value.h"

/* The values of a percentile() that fell in one bucket. */
struct tally {
	int64_t highest;
	int64_t count;
	uint32_t bucket;
};

/* The value of one key. A zeroed cell has seen nothing. */
struct cell {
	int64_t count;
	int64_t value;
	union {
		uint64_t squares[2];
		/* Of a histogram, only the run of buckets in use is kept. */
		struct {
			int64_t *buckets;
			uint32_t first;
			uint32_t length;
		};
		/* Of a percentile, only the buckets in use, in order. */
		struct {
			struct tally *tallies;
			uint32_t tally_count;
			uint32_t tally_room;
		};
	};
};

struct aggregate {
	const struct aggregation *aggregation;
	struct table keys;	/* Stored values. */
	VEC(struct cell) cells; /* One for each entry of `keys`, in their order. */
	VEC(int64_t) bounds;	/* Of a histogram: the value that labels each bucket. */
	int64_t normal;		/* The divisor of what is shown. */
	bool was_printed;	/* So it is not printed again at the end. */
	bool is_reported;	/* By a printa() since it was last cleared or truncated. */
};

void aggregate_init(struct aggregate *aggregate, const struct aggregation *aggregation);
void aggregate_deinit(struct aggregate *aggregate);

static inline bool aggregate_is_histogram(const struct aggregate *aggregate)
{
	return aggregate->aggregation->kind >= AGGREGATE_QUANTIZE;
}

/* `bucket` is below the number of bounds, for a histogram. */
void aggregate_add(struct aggregate *aggregate, const struct buf *key, uint32_t bucket,
		   const struct aggregate_value *part);
/* Zeroes the values, and keeps the keys. */
void aggregate_clear(struct aggregate *aggregate);
void aggregate_remove_all(struct aggregate *aggregate);
/* `key` is the table's own copy. */
void aggregate_remove(struct aggregate *aggregate, const void *key, size_t key_size);

/* The count, sum, average and so on, divided by `normal`. Not for a histogram. */
int64_t cell_number(const struct aggregate *aggregate, const struct cell *cell, int64_t normal);

static inline int64_t cell_bucket(const struct cell *cell, uint32_t bucket)
{
	return bucket - cell->first < cell->length ? cell->buckets[bucket - cell->first] : 0;
}

struct bucket_range {
	uint32_t first, last;
};

/* From the first bucket that is not zero to the last. False if all are. */
bool cell_used_buckets(const struct cell *cell, struct bucket_range *out);
/* The buckets that DTrace shows: the used ones, and one more on each side. */
struct bucket_range cell_shown_buckets(const struct aggregate *aggregate, const struct cell *cell);
