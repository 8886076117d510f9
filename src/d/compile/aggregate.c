/* Updating an aggregation. A histogram is a sum whose key includes the bucket. */
#include "d/compile/lower.h"

#include <string.h>

#include "base/text.h"

/* Each saves 5 ns of a firing, and adds 50 us to the start. */
enum { MOST_INLINE_UPDATES = 6 };

static struct ir_value log_linear_bucket(struct ir_function *ir, const struct log_linear_scale *scale,
					 struct ir_value value)
{
	uint64_t lowest = 1;
	for (unsigned i = 0; i < scale->low; i++)
		lowest *= scale->factor;
	return ir_call(ir, "llquantize_bucket",
		       IR_ARGUMENTS(value, ir_constant(scale->factor), ir_constant((int64_t)lowest),
				    ir_constant(scale->high - scale->low + 1), ir_constant(scale->steps)));
}

static struct ir_value bucket_of(struct ir_function *ir, const struct aggregation *aggregation, struct ir_value value)
{
	const struct linear_scale *linear = &aggregation->linear;
	if (aggregation->kind == AGGREGATE_QUANTIZE)
		return ir_call(ir, "quantize_bucket", IR_ARGUMENTS(value));
	if (aggregation->kind == AGGREGATE_LLQUANTIZE)
		return log_linear_bucket(ir, &aggregation->log_linear, value);
	return ir_call(
		ir, "lquantize_bucket",
		IR_ARGUMENTS(value, ir_constant(linear->base), ir_constant(linear->step), ir_constant(linear->levels)));
}

static const char *function_of(enum aggregation_kind kind)
{
	switch (kind) {
	case AGGREGATE_AVG:
		return "aggregate_average";
	case AGGREGATE_STDDEV:
		return "aggregate_deviation";
	case AGGREGATE_PERCENTILE:
		return "aggregate_percentile";
	case AGGREGATE_MIN:
	case AGGREGATE_MAX:
		return "aggregate_raise";
	default:
		return "aggregate_add";
	}
}

/* A histogram, stddev() and percentile() write a bucket into the key. */
static bool has_constant_key(const struct aggregation_update *update)
{
	VEC_FOR (subscript, &update->keys)
		if ((*subscript)->kind != EXPR_STRING)
			return false;
	return update->aggregation->kind < AGGREGATE_STDDEV;
}

/* With no key, or only labels, nothing is left to do when the probe fires. */
static struct packer constant_key(struct lowerer *lowerer, const struct aggregation_update *update)
{
	AUTO_BUF struct buf key = { 0 };
	buf_add(&key, &(struct aggregate_key){ update->aggregation->id }, sizeof(struct aggregate_key));
	VEC_FOR (subscript, &update->keys) {
		size_t length = strnlen((*subscript)->string, lowerer->strsize - 1);
		buf_add(&key, (*subscript)->string, length);
		buf_repeat(&key, '\0', 8 - length % 8);
	}
	size_t size = key.size;
	buf_repeat(&key, '\0', SHORT_KEY_SIZE - MIN(size, SHORT_KEY_SIZE));
	note_size(lowerer, key.size);
	struct reference start = constant_location(lowerer, key.data, key.size);
	return (struct packer){ start, displaced(start, (int64_t)size) };
}

static struct packer pack_key(struct lowerer *lowerer, const struct aggregation_update *update, uint64_t largest_size)
{
	uint64_t header = sizeof(struct aggregate_key);
	struct packer key = packer_new(lowerer, header, MAX(largest_size, SHORT_KEY_SIZE));
	store_bytes(lowerer, key.start, 8, ir_constant(update->aggregation->id));
	zero_bytes(lowerer, key.next, SHORT_KEY_SIZE - header);
	VEC_FOR (subscript, &update->keys)
		pack_expression(lowerer, &key, *subscript);
	return key;
}

static struct ir_value recent_entry(struct lowerer *lowerer, const struct aggregation *aggregation,
				    struct ir_value bucket)
{
	struct ir_function *ir = lowerer->ir;
	struct ir_value sum = ir_add_constant(ir, bucket, aggregation->id);
	struct ir_value index = ir_binary(ir, IR_AND, sum, ir_constant(RECENT_ENTRIES - 1));
	struct ir_value offset = ir_binary(ir, IR_SHL, index, ir_constant(3));
	struct reference entries = { .space = SPACE_FRAME, .displacement = FIRING(recent_entries) };
	if (ir_is_constant(offset))
		return load_bytes(lowerer, displaced(entries, offset.constant), 8);
	offset = ir_binary(ir, IR_ADD, offset_of(lowerer, entries), offset);
	return load_bytes(lowerer, (struct reference){ .space = SPACE_MEMORY, .base = offset }, 8);
}

/*
 * A CPU mostly counts the key that it counted last, and trying that entry needs no hash. Jumps to `done` if it is the
 * one. Only entries with short keys are remembered, and a packed key shows where it ends, so its first words decide.
 */
static void add_if_recent(struct lowerer *lowerer, const struct aggregation *aggregation, struct ir_value bucket,
			  const struct packer *key, struct ir_value value, ir_label done)
{
	struct ir_function *ir = lowerer->ir;
	int64_t size =
		ir_is_constant(key->next.base) ? key->next.displacement - key->start.displacement : SHORT_KEY_SIZE;
	if (size > SHORT_KEY_SIZE || lowerer->script->inline_updates == MOST_INLINE_UPDATES)
		return;
	lowerer->script->inline_updates++;
	struct ir_value recent = recent_entry(lowerer, aggregation, bucket);
	struct reference swaps = { .space = SPACE_MEMORY, .displacement = offsetof(struct control, aggregate_swaps) };
	struct ir_value entry = ir_index(ir, "aggregates", "aggregates_mask", recent);
	struct ir_value difference = ir_binary(ir, IR_SHR, recent, ir_constant(32));
	difference = ir_binary(ir, IR_XOR, difference, load_bytes(lowerer, swaps, 4));
	for (int32_t at = 0; at < size; at += 8) {
		struct ir_value stored = ir_load(ir, entry, (int32_t)offsetof(struct aggregate_entry, key) + at, 8);
		struct ir_value wanted = load_bytes(lowerer, displaced(key->start, at), 8);
		difference = ir_binary(ir, IR_OR, difference, ir_binary(ir, IR_XOR, stored, wanted));
	}
	ir_label is_other = ir_new_label(ir);
	ir_branch(ir, IR_NE, difference, ir_constant(0), is_other);
	int32_t total = offsetof(struct aggregate_entry, words);
	ir_store(ir, entry, total, 8, ir_binary(ir, IR_ADD, ir_load(ir, entry, total, 8), value));
	ir_jump(ir, done);
	ir_place(ir, is_other);
}

void lower_aggregation(struct lowerer *lowerer, const struct aggregation_update *update)
{
	struct ir_function *ir = lowerer->ir;
	const struct aggregation *aggregation = update->aggregation;
	uint64_t key_size = sizeof(struct aggregate_key) + packed_size_of_all(&aggregation->keys);
	lowerer->script->largest_key = MAX(lowerer->script->largest_key, MIN(key_size, UINT32_MAX));

	struct packer key =
		has_constant_key(update) ? constant_key(lowerer, update) : pack_key(lowerer, update, key_size);
	struct ir_value value = update->value ? lower_value(lowerer, update->value) : ir_constant(1);
	struct ir_value bucket = ir_constant(0);
	if (aggregation->kind == AGGREGATE_MIN || aggregation->kind == AGGREGATE_MAX) {
		uint64_t mask = aggregation->kind == AGGREGATE_MIN ? MINIMUM_MASK : MAXIMUM_MASK;
		value = ir_binary(ir, IR_XOR, value, ir_constant((int64_t)mask));
	} else if (aggregation->kind >= AGGREGATE_QUANTIZE) {
		/* With the aggregation's id, as the word will be loaded, or the CPU would stall. */
		bucket = bucket_of(ir, aggregation, value);
		store_bytes(lowerer, key.start, 8,
			    ir_add_constant(ir, ir_binary(ir, IR_SHL, bucket, ir_constant(32)), aggregation->id));
		value = update->increment ? lower_value(lowerer, update->increment) : ir_constant(1);
	}

	/* As in DTrace, aggsize must hold a key at its longest. */
	if (key_size > lowerer->options->aggsize.value) {
		ir_call(ir, "count_drop", IR_ARGUMENTS(ir_constant(DROP_AGGREGATION)));
		return;
	}
	const char *function = function_of(aggregation->kind);
	ir_label done = ir_new_label(ir);
	if (text_equal(function, "aggregate_add"))
		add_if_recent(lowerer, aggregation, bucket, &key, value, done);
	struct ir_value start = offset_of(lowerer, key.start);
	struct ir_value size = packer_size(lowerer, &key);
	ir_call(ir, function, IR_ARGUMENTS(start, size, value, firing_offset(lowerer)));
	ir_place(ir, done);
}
