#include "abi/memory.h"
#include "base/text.h"
#include "command/tool/calls_ids.h"
#include "command/tool/latency.h"
#include "trace/provider/user/hit_costs.h"

/* The columns of the script's two printa()s. */
enum { ID_MIN, ID_MEAN, ID_PERCENTILES, ID_HISTOGRAM, ID_PAUSED };
enum { COUNT, LEAST, MEAN, MOST, FIRST_PERCENTILE, HISTOGRAM = FIRST_PERCENTILE + 4 };

struct cost {
	const struct probe *probe; /* NULL for a pair. */
	int64_t count, ns;
};

/* Of the calls that the script has not timed itself. */
struct counted {
	const struct probe *probe;
	int64_t least, total;
	struct cell paused;
	struct counted_bucket {
		int64_t count, highest;
	} * buckets[64]; /* Those of percentile(), by their shift. */
};

static void add(struct aggregate *to, const struct buf *key, uint32_t bucket, int64_t count, int64_t value)
{
	aggregate_add(to, key, bucket, &(struct aggregate_value){ .count = count, .value = value });
}

static void add_row(struct aggregate *const *to, const struct buf *key, const struct report *from,
		    const struct row *row)
{
	const struct cell *mean = report_cell(from, row, ID_MEAN), *all = report_cell(from, row, ID_PERCENTILES);
	add(to[COUNT], key, 0, 0, mean->count);
	add(to[LEAST], key, 0, 0, report_cell(from, row, ID_MIN)->value);
	add(to[MEAN], key, 0, mean->count, mean->value);
	for (uint32_t i = 0; i < all->tally_count; i++) {
		const struct tally *tally = &all->tallies[i];
		add(to[MOST], key, 0, 0, tally->highest);
		for (size_t column = FIRST_PERCENTILE; column < HISTOGRAM; column++)
			add(to[column], key, tally->bucket, tally->count, tally->highest);
	}
	const struct cell *histogram = report_cell(from, row, ID_HISTOGRAM);
	for (uint32_t i = 0; i < histogram->length; i++)
		add(to[HISTOGRAM], key, histogram->first + i, 0, histogram->buckets[i]);
}

static void add_cost(struct latency_summary *summary, const struct buf *key, const struct probe *probe,
		     const struct cell *paused)
{
	if (!paused->count)
		return;
	struct table_entry *entry = table_insert(&summary->costs, buf_text(key), key->size, NULL);
	struct cost *cost = entry->pointer = entry->pointer ?: ARENA_NEW(&summary->arena, struct cost);
	*cost = (struct cost){ .probe = probe, .count = cost->count + paused->count, .ns = cost->ns + paused->value };
}

static unsigned bit_length(uint64_t value)
{
	return value ? 64 - __builtin_clzll(value) : 0;
}

void latency_summary_count(struct latency_summary *summary, const struct probe *probe, uint64_t ns, uint64_t paused_ns)
{
	bool is_new;
	struct table_entry *entry = table_insert(&summary->counted, &probe, sizeof(const struct probe *), &is_new);
	struct counted *counted = entry->pointer = entry->pointer ?: ARENA_NEW(&summary->arena, struct counted);
	counted->probe = probe;
	counted->least = is_new ? (int64_t)ns : MIN(counted->least, (int64_t)ns);
	counted->total += (int64_t)ns;
	counted->paused.count += paused_ns != 0;
	counted->paused.value += (int64_t)paused_ns;
	const unsigned shift = bit_length(ns >> PERCENTILE_BITS);
	if (!counted->buckets[shift])
		counted->buckets[shift] = ARENA_ARRAY(&summary->arena, struct counted_bucket, 1 << PERCENTILE_BITS);
	struct counted_bucket *bucket = &counted->buckets[shift][ns >> shift];
	bucket->count++;
	bucket->highest = MAX(bucket->highest, (int64_t)ns);
}

static void add_counted(struct latency_summary *summary, struct aggregate *const *to, const struct counted *counted)
{
	AUTO_BUF struct buf key = { 0 };
	probe_names_key(counted->probe, &key);
	for (uint32_t shift = 0; shift < ARRAY_LEN(counted->buckets); shift++) {
		for (uint32_t i = 0; counted->buckets[shift] && i < 1 << PERCENTILE_BITS; i++) {
			const struct counted_bucket bucket = counted->buckets[shift][i];
			if (!bucket.count)
				continue;
			add(to[COUNT], &key, 0, 0, bucket.count);
			add(to[MEAN], &key, 0, bucket.count, 0);
			add(to[MOST], &key, 0, 0, bucket.highest);
			for (size_t column = FIRST_PERCENTILE; column < HISTOGRAM; column++)
				add(to[column], &key, PERCENTILE_ZERO_BUCKET + (shift << (PERCENTILE_BITS - 1)) + i,
				    bucket.count, bucket.highest);
			add(to[HISTOGRAM], &key, QUANTIZE_ZERO_BUCKET + bit_length(bucket.highest), 0, bucket.count);
		}
	}
	add(to[LEAST], &key, 0, 0, counted->least);
	add(to[MEAN], &key, 0, 0, counted->total);
	add_cost(summary, &key, counted->probe, &counted->paused);
}

static void fill_in(struct listener *listener, struct latency_summary *summary, struct aggregate *const *to)
{
	AUTO_REPORT struct report by_id;
	AUTO(probe_names_deinit) struct probe_names names = { 0 };
	AUTO_VEC struct value_list keys = { 0 };
	report_init(&by_id, summary->by_id, ARRAY_LEN(summary->by_id), (struct report_order){ 0 });
	VEC_FOR (row, &by_id.rows) {
		AUTO_BUF struct buf key = { 0 };
		const struct probe *probe = NULL;
		if (to[COUNT]->aggregation->keys.count) {
			load_keys(by_id.columns[0], row->key, &keys);
			probe = probe_names_find(&names, listener, keys.items[0].integer);
			probe_names_key(probe, &key);
		}
		add_row(to, &key, &by_id, row);
		add_cost(summary, &key, probe, report_cell(&by_id, row, ID_PAUSED));
	}
	TABLE_FOR (entry, &summary->counted)
		add_counted(summary, to, entry->pointer);
}

bool latency_summarise(struct listener *listener, struct latency_summary *summary, const char *format,
		       const struct report *report)
{
	if (text_equal(format, "by id"))
		memcpy(summary->by_id, report->columns, sizeof(summary->by_id));
	else if (!text_equal(format, "by name"))
		return false;
	else if (summary->by_id[0])
		fill_in(listener, summary, report->columns);
	return true;
}

void latency_print_costs(struct listener *listener, const struct latency_summary *summary)
{
	if (summary->costs.entries.count)
		listener_print(listener, "The probes' own cost is left out:\n", NULL, 0);
	TABLE_FOR (entry, &summary->costs) {
		const struct cost *cost = entry->pointer;
		const struct value ns = value_of_integer(cost->ns / cost->count);
		const struct value noise = value_of_integer(cost->ns / cost->count / HIT_UNLIKENESS);
		if (cost->probe)
			LISTENER_PRINT(listener, "  %s`%s: %'d ns a call. Noise: about %'d ns.\n",
				       value_of_string(cost->probe->module), value_of_string(cost->probe->function), ns,
				       noise);
		else
			LISTENER_PRINT(listener, "  %'d ns a pair. Noise: about %'d ns.\n", ns, noise);
	}
}

void latency_summary_deinit(struct latency_summary *summary)
{
	table_deinit(&summary->costs);
	table_deinit(&summary->counted);
	arena_deinit(&summary->arena);
}
