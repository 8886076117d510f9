/* Reading and assigning variables, members, elements, and what pointers point to. */
#include "d/compile/lower.h"

struct place {
	struct reference location;
	const struct type *type;
	uint32_t bit_shift; /* From the low end of the first byte. */
	uint32_t bit_width; /* 0 unless it is a bit-field. */

	/*
	 * Inside a dynamic variable, `location` is in `copy`. What changes must be written back: at most the bytes that
	 * the path named before its first computed index.
	 */
	struct dynamic_access dynamic;
	struct reference copy;
	uint64_t changed_offset;
	uint64_t changed_size;
};

static void note_local(struct lowerer *lowerer, const struct variable *variable)
{
	VEC_FOR (local, &lowerer->clause->locals) {
		if (*local == variable)
			return;
	}
	ARENA_PUSH(&lowerer->script->arena, &lowerer->clause->locals, variable);
	note_size(lowerer, type_size(variable->type));
}

/* A dynamic variable that fits a register is not copied, and has no location. */
static struct place variable_place(struct lowerer *lowerer, const struct expr *expr)
{
	const struct variable *variable = expr->variable.variable;
	struct place place = { .type = expr->type, .changed_size = type_size(expr->type) };
	if (is_dynamic(variable)) {
		place.dynamic = dynamic_begin(lowerer, expr);
		if (!fits_register(expr->type))
			place.location = place.copy = dynamic_fetch(lowerer, &place.dynamic);
		return place;
	}
	if (variable->scope == SCOPE_CLAUSE)
		note_local(lowerer, variable);
	place.location.space = variable->scope == SCOPE_CLAUSE ? SPACE_FRAME : SPACE_MEMORY;
	place.location.displacement = lowerer->script->variable_places[variable->id];
	return place;
}

static uint64_t size_of_place(const struct place *place)
{
	return place->bit_width ? (place->bit_shift + place->bit_width + 7) / 8 : type_size(place->type);
}

static void narrow(struct place *place, const struct type *type, int64_t offset)
{
	place->type = type;
	place->location.displacement += offset;
	if (place->location.space == SPACE_FRAME) {
		place->changed_offset = place->location.displacement - place->copy.displacement;
		place->changed_size = size_of_place(place);
	}
}

static void select_member(struct place *place, const struct member *member)
{
	place->bit_shift = member->bit_offset % 8;
	place->bit_width = member->bit_width;
	narrow(place, member->type, (int64_t)(member->bit_offset / 8));
}

static void select_element(struct lowerer *lowerer, struct place *place, const struct expr *expr)
{
	struct ir_function *ir = lowerer->ir;
	uint64_t size = type_size(expr->type);
	uint64_t count = size ? type_size(place->type) / size : 0;
	struct ir_value index = lower_value(lowerer, expr->index.index);
	struct ir_value offset = ir_binary(ir, IR_MUL, index, ir_constant((int64_t)size));
	struct reference *location = &place->location;
	bool is_own = location->space == SPACE_FRAME || location->space == SPACE_MEMORY;

	/* Kernel structs end in arrays of unstated length, and reads of them are checked anyway. */
	if (is_own)
		require(lowerer, IR_ULT, index, ir_constant((int64_t)count), FAULT_BADADDR, offset);
	if (!ir_is_constant(offset) && is_own)
		*location = (struct reference){ SPACE_MEMORY,
						ir_binary(ir, IR_ADD, offset_of(lowerer, *location), offset) };
	else if (!ir_is_constant(offset))
		location->base = ir_binary(ir, IR_ADD, location->base, offset);
	narrow(place, expr->type, offset.constant);
}

static struct place lower_place(struct lowerer *lowerer, const struct expr *expr)
{
	struct place place = { .type = expr->type };
	switch (expr->kind) {
	case EXPR_VARIABLE:
		return variable_place(lowerer, expr);
	case EXPR_DEREF:
		place.location.space = expr->operand->type->is_userland ? SPACE_USER : SPACE_KERNEL;
		place.location.base = lower_value(lowerer, expr->operand);
		break;
	case EXPR_MEMBER:
		place = lower_place(lowerer, expr->member.object);
		select_member(&place, expr->member.member);
		break;
	case EXPR_INDEX:
		place = lower_place(lowerer, expr->index.object);
		select_element(lowerer, &place, expr);
		break;
	default:
		place.location = lower_expression(lowerer, expr).location;
	}
	return place;
}

struct reference lower_location(struct lowerer *lowerer, const struct expr *expr)
{
	return lower_place(lowerer, expr).location;
}

/* An element need not exist to have an address: the one past the end has. */
struct ir_value lower_address(struct lowerer *lowerer, const struct expr *expr)
{
	if (expr->kind != EXPR_INDEX)
		return kernel_address_of(lowerer, lower_location(lowerer, expr));
	struct ir_value array = lower_address(lowerer, expr->index.object);
	struct ir_value index = lower_value(lowerer, expr->index.index);
	struct ir_value size = ir_constant((int64_t)type_size(expr->type));
	return ir_binary(lowerer->ir, IR_ADD, array, ir_binary(lowerer->ir, IR_MUL, index, size));
}

static bool is_dynamic_word(const struct place *place)
{
	return place->dynamic.variable && fits_register(place->dynamic.variable->type);
}

/* The field's value, given the bits from `shift` up. */
static struct ir_value extract_bits(struct ir_function *ir, const struct place *place, struct ir_value bits,
				    uint32_t shift)
{
	struct ir_value at_top = ir_binary(ir, IR_SHL, bits, ir_constant(64 - shift - place->bit_width));
	return ir_binary(ir, place->type->is_signed ? IR_SAR : IR_SHR, at_top, ir_constant(64 - place->bit_width));
}

/* In a packed struct a bit-field can reach into a ninth byte. This is that part, as a field of its own. */
static struct place overhang_of(const struct place *place)
{
	uint32_t end = place->bit_shift + place->bit_width;
	return (struct place){ displaced(place->location, 8), place->type, .bit_width = end > 64 ? end - 64 : 0 };
}

static struct ir_value load_place(struct lowerer *lowerer, const struct place *place)
{
	if (is_dynamic_word(place))
		return dynamic_load(lowerer, &place->dynamic);
	struct ir_value bits = load_bytes(lowerer, place->location, MIN(size_of_place(place), 8));
	if (!place->bit_width)
		return place->type->is_signed ? wrap(lowerer, place->type, bits) : bits;

	struct ir_function *ir = lowerer->ir;
	struct place overhang = overhang_of(place);
	if (!overhang.bit_width)
		return extract_bits(ir, place, bits, place->bit_shift);
	struct ir_value low = ir_binary(ir, IR_SHR, bits, ir_constant(place->bit_shift));
	struct ir_value high =
		ir_binary(ir, IR_SHL, load_place(lowerer, &overhang), ir_constant(64 - place->bit_shift));
	return extract_bits(ir, place, ir_binary(ir, IR_OR, low, high), 0);
}

struct operand lower_read(struct lowerer *lowerer, const struct expr *expr)
{
	struct place place = lower_place(lowerer, expr);
	if (fits_register(expr->type))
		return operand_of(load_place(lowerer, &place));
	if (place.location.space == SPACE_FRAME || place.location.space == SPACE_MEMORY)
		return operand_at(place.location);
	return operand_at(copy_to_temporary(lowerer, expr->type, place.location));
}

/* Returns the value as it now reads. */
static struct ir_value store_scalar(struct lowerer *lowerer, const struct place *place, struct ir_value value)
{
	struct ir_function *ir = lowerer->ir;
	unsigned size = MIN(size_of_place(place), 8);
	struct reference location = writable(lowerer, place->location, size);
	if (!place->bit_width) {
		store_bytes(lowerer, location, size, value);
		return value;
	}
	int64_t mask = (int64_t)(UINT64_MAX >> (64 - place->bit_width) << place->bit_shift);
	struct ir_value kept = ir_binary(ir, IR_AND, load_bytes(lowerer, location, size), ir_constant(~mask));
	struct ir_value shifted = ir_binary(ir, IR_SHL, value, ir_constant(place->bit_shift));
	store_bytes(lowerer, location, size,
		    ir_binary(ir, IR_OR, kept, ir_binary(ir, IR_AND, shifted, ir_constant(mask))));
	struct place overhang = overhang_of(place);
	if (overhang.bit_width)
		store_scalar(lowerer, &overhang, ir_binary(ir, IR_SHR, value, ir_constant(64 - place->bit_shift)));
	return extract_bits(ir, place, value, 0);
}

static struct operand store_place(struct lowerer *lowerer, const struct place *place, struct operand operand,
				  bool is_member)
{
	if (fits_register(place->type))
		return operand_of(store_scalar(lowerer, place, operand.value));
	struct reference to = writable(lowerer, place->location, type_size(place->type));
	if (place->type->kind != TYPE_STRING)
		copy_bytes(lowerer, to, operand.location, type_size(place->type));
	else if (is_member)
		ir_call(lowerer->ir, "string_copy_padded",
			IR_ARGUMENTS(offset_of(lowerer, to), offset_of(lowerer, operand.location)));
	else
		copy_string(lowerer, to, operand.location, lowerer->strsize - 1);
	return operand_at(to);
}

/* For all of a dynamic variable that does not fit a register. Storing zero frees it. For a string, zero is "". */
static struct operand replace_dynamic(struct lowerer *lowerer, const struct expr *assignment, struct operand operand)
{
	struct ir_function *ir = lowerer->ir;
	const struct expr *target = assignment->assign.target;
	struct dynamic_access access = dynamic_begin(lowerer, target);
	if (assignment->assign.value->kind == EXPR_ZERO) {
		dynamic_free(lowerer, &access);
		return operand;
	}
	ir_label is_zero = ir_new_label(ir);
	ir_label done = ir_new_label(ir);
	struct reference copy = copy_to_temporary(lowerer, target->type, operand.location);
	if (target->type->kind == TYPE_STRING)
		ir_branch(ir, IR_EQ, load_bytes(lowerer, copy, 1), ir_constant(0), is_zero);
	dynamic_replace(lowerer, &access, copy);
	ir_jump(ir, done);
	ir_place(ir, is_zero);
	dynamic_free(lowerer, &access);
	ir_place(ir, done);
	return operand_at(copy);
}

static struct ir_value convert(struct lowerer *lowerer, const struct type *type, struct ir_value value)
{
	struct ir_function *ir = lowerer->ir;
	if (!type_is_integer(type) || type->rank != RANK_BOOL)
		return wrap(lowerer, type, value);
	/* Of any number but zero and its negative, one has the sign bit. */
	struct ir_value signs = ir_binary(ir, IR_OR, value, ir_binary(ir, IR_SUB, ir_constant(0), value));
	return ir_binary(ir, IR_SHR, signs, ir_constant(63));
}

/* As in DTrace, the value is computed before the target's subscripts. */
struct operand lower_assignment(struct lowerer *lowerer, const struct expr *expr)
{
	const struct expr *target = expr->assign.target;
	const struct expr *value = expr->assign.value;
	struct operand operand = lower_before(lowerer, value, &expr->assign.target, 1);
	if (target->kind == EXPR_VARIABLE && is_dynamic(target->variable.variable) && !fits_register(target->type))
		return replace_dynamic(lowerer, expr, operand);
	struct place place = lower_place(lowerer, target);
	struct ir_value old = { 0 };
	if (expr->kind == EXPR_MODIFY) {
		old = load_place(lowerer, &place);
		struct ir_value result = lower_arithmetic(lowerer, expr->assign.op, value->type,
							  wrap(lowerer, value->type, old), operand.value);
		operand.value = convert(lowerer, target->type, result);
	}

	if (is_dynamic_word(&place)) {
		dynamic_store(lowerer, &place.dynamic, operand.value);
	} else {
		operand = store_place(lowerer, &place, operand, target->kind != EXPR_VARIABLE);
		if (place.dynamic.variable)
			dynamic_update(lowerer, &place.dynamic, place.copy, place.changed_offset, place.changed_size);
	}
	return expr->kind == EXPR_MODIFY && expr->assign.yields_old ? operand_of(old) : operand;
}

struct reference lower_struct(struct lowerer *lowerer, const struct expr *expr)
{
	struct reference whole = new_temporary_for(lowerer, expr->type);
	zero_bytes(lowerer, whole, type_size(expr->type));
	VEC_FOR (field, &expr->fields) {
		uint64_t top = lowerer->temporaries_top;
		struct place place = { .location = whole };
		select_member(&place, field->member);
		struct operand operand = lower_expression(lowerer, field->value);
		if (place.type->kind == TYPE_ARRAY && field->value->type->kind == TYPE_STRING)
			copy_string(lowerer, place.location, operand.location, type_size(place.type) - 1);
		else
			store_place(lowerer, &place, operand, false);
		release_temporaries(lowerer, top);
	}
	return whole;
}
