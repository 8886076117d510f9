#include "trace/output/aggregates.h"

void aggregates_init(struct aggregates *aggregates, const struct program *program, const struct layout *layout,
		     struct page *page)
{
	*aggregates = (struct aggregates){ layout, page };
	VEC_FOR (aggregation, &program->aggregations)
		aggregate_init(VEC_PUSH(&aggregates->all, { 0 }), *aggregation);
}

void aggregates_deinit(struct aggregates *aggregates)
{
	VEC_FOR (aggregate, &aggregates->all)
		aggregate_deinit(aggregate);
	vec_deinit(&aggregates->all);
	buf_deinit(&aggregates->key);
}

static bool store_keys(struct aggregates *aggregates, const struct aggregation *aggregation, struct reader keys)
{
	buf_resize(&aggregates->key, 0);
	VEC_FOR (type, &aggregation->keys) {
		struct value value;
		if (!value_read(&keys, *type, aggregates->page->names, &value))
			return false;
		value_store(&aggregates->key, &value);
	}
	return true;
}

struct error *aggregates_update(struct aggregates *aggregates, const struct aggregate_update *update)
{
	if (update->aggregation >= aggregates->all.count)
		return error_new("received data for the unknown aggregation %u", update->aggregation);
	struct aggregate *aggregate = &aggregates->all.items[update->aggregation];
	if ((aggregate_is_histogram(aggregate) && update->bucket >= aggregate->bounds.count) ||
	    !store_keys(aggregates, aggregate->aggregation, reader_of(update->keys, update->keys_size)))
		return error_new("received malformed data for @%s", aggregate->aggregation->name);
	struct listener *listener = aggregates->listener;
	if (!listener || !listener->update) {
		aggregate_add(aggregate, &aggregates->key, update->bucket, &update->value);
		return NULL;
	}
	AUTO_VEC struct value_list keys = { 0 };
	load_keys(aggregate, aggregates->key.data, &keys);
	listener->update(listener, aggregate->aggregation->name, &keys, update->value.value);
	return NULL;
}

static bool is_collected(const struct aggregates *aggregates, const struct aggregate *aggregate)
{
	return aggregates->collector.recorder && aggregation_is_collectable(aggregate->aggregation);
}

void aggregates_printa(struct aggregates *aggregates, const struct action *action)
{
	AUTO_VEC VEC(struct aggregate *) columns = { 0 };
	bool is_shown = false;
	VEC_FOR (aggregation, &action->aggregations) {
		struct aggregate *aggregate = &aggregates->all.items[(*aggregation)->id];
		if (aggregates->editor)
			editor_edit_aggregate(aggregates->editor, aggregate);
		VEC_PUSH(&columns, aggregate);
		aggregate->is_reported = true;
		is_shown |= !is_collected(aggregates, aggregate);
	}
	if (!is_shown)
		return;

	AUTO_REPORT struct report report;
	report_init(&report, columns.items, columns.count, report_order_of(aggregates->page->options));
	struct listener *listener = aggregates->listener;
	if (!listener || !listener->printa || !action->format ||
	    !listener->printa(listener, action->format->text, &report))
		aggregates->layout->printa(aggregates->page, action->format, &report);
	VEC_FOR (column, &columns)
		(*column)->was_printed |= report.rows.count > 0 || (*column)->cells.count > 0;
}

/* Whether values that are about to be discarded belong in the profile. */
static bool saves_discarded(const struct aggregates *aggregates, struct aggregate *aggregate)
{
	bool is_reported = aggregate->is_reported;
	aggregate->is_reported = false;
	return is_reported && is_collected(aggregates, aggregate);
}

void aggregates_clear(struct aggregates *aggregates, const struct aggregation *aggregation)
{
	struct aggregate *aggregate = &aggregates->all.items[aggregation->id];
	if (saves_discarded(aggregates, aggregate))
		collector_add_all(&aggregates->collector, aggregate);
	aggregate_clear(aggregate);
}

void aggregates_trunc(struct aggregates *aggregates, const struct aggregation *aggregation, int64_t kept)
{
	struct aggregate *aggregate = &aggregates->all.items[aggregation->id];
	bool saves = saves_discarded(aggregates, aggregate);
	if (kept == 0) {
		if (saves)
			collector_add_all(&aggregates->collector, aggregate);
		aggregate_remove_all(aggregate);
		return;
	}

	if (aggregates->editor)
		editor_edit_aggregate(aggregates->editor, aggregate);
	AUTO_REPORT struct report report;
	report_init(&report, &aggregate, 1, (struct report_order){ .reversed = kept > 0 });
	uint64_t count = kept > 0 ? (uint64_t)kept : -(uint64_t)kept;
	for (size_t i = count; saves && i < report.rows.count; i++) {
		const struct row *row = &report.rows.items[i];
		collector_add(&aggregates->collector, aggregate, row->key, report_cell(&report, row, 0));
	}
	for (size_t i = count; i < report.rows.count; i++)
		aggregate_remove(aggregate, report.rows.items[i].key, report.rows.items[i].key_size);
}

struct error *aggregates_normalize(struct aggregates *aggregates, const struct aggregation *aggregation, int64_t normal)
{
	aggregates->all.items[aggregation->id].normal = MAX(normal, 1);
	if (normal < 1)
		return error_new("couldn't normalize @%s by %lld", aggregation->name, (long long)normal);
	return NULL;
}

void aggregates_finish(struct aggregates *aggregates)
{
	const struct layout *layout = aggregates->layout;
	struct report_order order = report_order_of(aggregates->page->options);
	size_t count = aggregates->all.count;
	/* The blank line that DTrace ends with would be all the text there is beside a profile. */
	bool has_begun =
		!aggregates->collector.recorder && (layout->is_structured || !aggregates->page->options->noblankline);
	if (has_begun)
		layout->begin_summary(aggregates->page);
	for (size_t i = 0; i < count; i++) {
		struct aggregate *aggregate = &aggregates->all.items[order.reversed ? count - 1 - i : i];
		if (is_collected(aggregates, aggregate)) {
			collector_add_all(&aggregates->collector, aggregate);
		} else if (!aggregate->was_printed && aggregate->cells.count > 0) {
			if (!has_begun)
				layout->begin_summary(aggregates->page);
			has_begun = true;
			AUTO_REPORT struct report report;
			report_init(&report, &aggregate, 1, order);
			layout->summarize(aggregates->page, &report);
		}
	}
	if (layout->end_summary)
		layout->end_summary(aggregates->page);
}
