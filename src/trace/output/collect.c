#include "trace/output/collect.h"

#include "base/text.h"
#include "stack/stacks.h"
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

static void choose_unit(struct profile *profile, const struct program *program, const struct aggregation *aggregation)
{
	/* Only its name can tell what a sum adds up: @ns, @bytes. */
	if (aggregation->kind != AGGREGATE_COUNT)
		profile_name_unit(profile, *aggregation->name ? aggregation->name : "units");
	else if (!takes_samples(program))
		profile_set_unit(profile, UNIT_OTHER, "events");
}

static bool is_wanted(const struct collector *collector, const struct aggregation *aggregation)
{
	return !collector->only || text_equal(collector->only, aggregation->name);
}

void collector_init(struct collector *collector, struct profile *profile, const char *only, struct names *names,
		    const struct program *program)
{
	*collector = (struct collector){ profile, only, names };
	size_t count = 0;
	VEC_FOR (aggregation, &program->aggregations) {
		if (aggregation_is_collectable(*aggregation) && is_wanted(collector, *aggregation) && count++ == 0)
			choose_unit(profile, program, *aggregation);
	}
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

static uint32_t add_label(struct profile *profile, uint32_t node, const struct buf *text)
{
	struct frame frame = { .name = buf_text(text), .kind = node == PROFILE_ROOT ? FRAME_THREAD : FRAME_USER };
	return profile_child(profile, node, profile_frame(profile, &frame));
}

static uint32_t add_stacks(struct collector *collector, uint32_t node, const struct value_list *keys,
			   enum type_kind kind)
{
	struct stack_store *store = stacks_store(collector->names->stacks);
	VEC_FOR (key, keys) {
		if (key->type->kind == kind)
			node = stack_to_profile(store, key->stack->stack, collector->profile, node);
	}
	return node;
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

	uint32_t node = PROFILE_ROOT;
	if (collector->labels_aggregations) {
		buf_printf(&label, "@%s", aggregate->aggregation->name);
		node = add_label(collector->profile, node, &label);
	}
	VEC_FOR (value, &keys) {
		if (type_is_stack(value->type))
			continue;
		buf_resize(&label, 0);
		add_key_text(&label, value);
		node = add_label(collector->profile, node, &label);
	}
	node = add_stacks(collector, node, &keys, TYPE_USTACK);
	node = add_stacks(collector, node, &keys, TYPE_STACK);
	if (node == PROFILE_ROOT) {
		buf_puts(&label, "[no stack]");
		node = add_label(collector->profile, node, &label);
	}
	uint64_t count = aggregate->aggregation->kind == AGGREGATE_COUNT ? cell->value : 0;
	profile_add(collector->profile, node, &(struct profile_sample){ .weight = (double)weight, .count = count });
}

void collector_add_all(struct collector *collector, const struct aggregate *aggregate)
{
	for (size_t i = 0; i < aggregate->cells.count; i++)
		collector_add(collector, aggregate, aggregate->keys.entries.items[i].key, &aggregate->cells.items[i]);
}
