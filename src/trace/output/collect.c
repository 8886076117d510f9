#include "trace/output/collect.h"

#include "base/text.h"
#include "d/option/options.h"
#include "trace/output/field.h"

bool aggregation_is_collectable(const struct aggregation *aggregation)
{
	VEC_FOR (type, &aggregation->keys) {
		if (type_is_stack(*type))
			return aggregation->kind < AGGREGATE_QUANTIZE;
	}
	return false;
}

static bool takes_samples(const struct program *program)
{
	VEC_FOR (clause, &program->clauses) {
		VEC_FOR (description, &(*clause)->descriptions) {
			if (text_starts_with(description->name, "profile-"))
				return true;
		}
	}
	return false;
}

/* 0 unless all the program's profile probes have one rate. */
static uint64_t sampling_period(const struct program *program)
{
	uint64_t common_ns = 0;
	VEC_FOR (clause, &program->clauses) {
		VEC_FOR (description, &(*clause)->descriptions) {
			uint64_t period_ns;
			if (!text_starts_with(description->name, "profile-"))
				continue;
			if (!parse_rate(strchr(description->name, '-') + 1, &period_ns) ||
			    (common_ns && period_ns != common_ns))
				return 0;
			common_ns = period_ns;
		}
	}
	return common_ns;
}

static const char *unit_of(const struct program *program, const struct aggregation *aggregation)
{
	/* Only its name can tell what a sum adds up: @ns, @bytes. */
	if (aggregation->kind != AGGREGATE_COUNT)
		return *aggregation->name ? aggregation->name : "units";
	return takes_samples(program) ? "samples" : "events";
}

static bool is_wanted(const struct collector *collector, const struct aggregation *aggregation)
{
	return !collector->only || text_equal(collector->only, aggregation->name);
}

void collector_init(struct collector *collector, struct recorder *recorder, const char *only,
		    const struct program *program)
{
	*collector = (struct collector){ .recorder = recorder, .only = only };
	size_t count = 0;
	const char *unit = "events";
	VEC_FOR (aggregation, &program->aggregations) {
		if (aggregation_is_collectable(*aggregation) && is_wanted(collector, *aggregation) && count++ == 0)
			unit = unit_of(program, *aggregation);
	}
	recorder_start(recorder, RECORDING_COUNTS, sampling_period(program), unit);
	collector->labels_aggregations = count > 1;
}

static void add_key_text(struct buf *out, const struct value *key)
{
	if (value_is_negative(key))
		field_signed(out, (int64_t)key->integer, 0);
	else if (type_is_scalar(key->type))
		field_unsigned(out, key->integer, 0);
	else if (type_is_opaque(key->type))
		buf_puts(out, key->name->text);
	else
		buf_add(out, key->bytes, strnlen(key->bytes, key->size));
}

/* The first stands where a thread's name would. */
static void add_label(struct recorder *recorder, struct event *event, const struct buf *text)
{
	if (event->thread)
		event->stack = recorder_push_label(recorder, event->stack, buf_text(text));
	else
		event->thread = recorder_thread(recorder, 0, 0, buf_text(text));
}

static void add_stacks(struct recorder *recorder, struct event *event, const struct value_list *keys,
		       enum type_kind kind)
{
	VEC_FOR (key, keys) {
		if (key->type->kind != kind)
			continue;
		event->stack = recorder_push_stack(recorder, event->stack, key->stack->stack);
		event->cut = event->cut ? event->cut : key->stack->stack->cut;
	}
}

void collector_add(struct collector *collector, const struct aggregate *aggregate, const char *key,
		   const struct cell *cell)
{
	int64_t weight = cell_number(aggregate, cell, aggregate->normal);
	if (weight <= 0 || !is_wanted(collector, aggregate->aggregation))
		return;
	AUTO_VEC struct value_list keys = { 0 };
	AUTO_BUF struct buf label = { 0 };
	load_keys(aggregate, key, &keys);

	struct recorder *recorder = collector->recorder;
	struct event event = { .weight = weight,
			       .count = aggregate->aggregation->kind == AGGREGATE_COUNT ? cell->value : 0,
			       .cpu = EVENT_NO_CPU };
	if (collector->labels_aggregations) {
		buf_printf(&label, "@%s", aggregate->aggregation->name);
		add_label(recorder, &event, &label);
	}
	VEC_FOR (value, &keys) {
		if (type_is_stack(value->type))
			continue;
		buf_resize(&label, 0);
		add_key_text(&label, value);
		add_label(recorder, &event, &label);
	}
	add_stacks(recorder, &event, &keys, TYPE_USTACK);
	add_stacks(recorder, &event, &keys, TYPE_STACK);
	recorder_add_event(recorder, &event);
}

void collector_add_all(struct collector *collector, const struct aggregate *aggregate)
{
	for (size_t i = 0; i < aggregate->cells.count; i++)
		collector_add(collector, aggregate, aggregate->keys.entries.items[i].key, &aggregate->cells.items[i]);
}
