/* Updating an aggregation. A histogram is a sum whose key includes the bucket. */
#include "d/compile/lower.h"

#include <string.h>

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

void lower_aggregation(struct lowerer *lowerer, const struct aggregation_update *update)
{
	struct ir_function *ir = lowerer->ir;
	const struct aggregation *aggregation = update->aggregation;
	uint64_t key_size = sizeof(struct aggregate_key) + packed_size_of_all(&aggregation->keys);
	lowerer->script->largest_key = MAX(lowerer->script->largest_key, MIN(key_size, UINT32_MAX));

	struct packer key =
		has_constant_key(update) ? constant_key(lowerer, update) : pack_key(lowerer, update, key_size);
	struct ir_value value = update->value ? lower_value(lowerer, update->value) : ir_constant(1);
	if (aggregation->kind == AGGREGATE_MIN || aggregation->kind == AGGREGATE_MAX) {
		uint64_t mask = aggregation->kind == AGGREGATE_MIN ? MINIMUM_MASK : MAXIMUM_MASK;
		value = ir_binary(ir, IR_XOR, value, ir_constant((int64_t)mask));
	} else if (aggregation->kind >= AGGREGATE_QUANTIZE) {
		store_bytes(lowerer, displaced(key.start, offsetof(struct aggregate_key, bucket)), 4,
			    bucket_of(ir, aggregation, value));
		value = update->increment ? lower_value(lowerer, update->increment) : ir_constant(1);
	}

	/* As in DTrace, aggsize must hold a key at its longest. */
	if (key_size > lowerer->options->aggsize.value) {
		ir_call(ir, "count_drop", IR_ARGUMENTS(ir_constant(DROP_AGGREGATION)));
		return;
	}
	struct ir_value start = offset_of(lowerer, key.start);
	struct ir_value size = packer_size(lowerer, &key);
	ir_call(ir, function_of(aggregation->kind), IR_ARGUMENTS(start, size, value, firing_offset(lowerer)));
}
