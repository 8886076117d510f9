/* Which types go together, and the nodes that turn one into another. */
#include "d/lang/checker.h"

bool is_char_array(const struct type *type)
{
	return type->kind == TYPE_ARRAY && type_is_char(type->target);
}

bool is_stringlike(const struct type *type)
{
	return type->kind == TYPE_STRING || (is_addresslike(type) && type_is_char(type->target));
}

bool is_addresslike(const struct type *type)
{
	return type->kind == TYPE_POINTER || type->kind == TYPE_ARRAY || type->kind == TYPE_STRING;
}

const struct expr *base_pointer(const struct expr *object)
{
	for (;;) {
		if (object->kind == EXPR_MEMBER)
			object = object->member.object;
		else if (object->kind == EXPR_INDEX)
			object = object->index.object;
		else
			return object->kind == EXPR_DEREF ? object->operand : NULL;
	}
}

static bool is_in_userland(const struct expr *object)
{
	const struct expr *pointer = base_pointer(object);
	return pointer && pointer->type->is_userland;
}

/* Whether the value, once it has decayed, can stand for a pointer of this type. */
static bool fits_pointer(const struct type *pointer, const struct expr *value)
{
	const struct type *type = value->type;
	if (is_null_constant(value))
		return true;
	if (!is_addresslike(type) ||
	    pointer->is_userland != (type->kind == TYPE_POINTER ? type->is_userland : is_in_userland(value)))
		return false;
	if (pointer->target->kind == TYPE_VOID || (is_stringlike(pointer) && is_stringlike(type)))
		return true;
	return type->kind != TYPE_STRING &&
	       (type->target->kind == TYPE_VOID || type_same(pointer->target, type->target));
}

bool is_assignable(const struct type *type, const struct expr *value)
{
	switch (type->kind) {
	case TYPE_VOID:
	case TYPE_FUNCTION:
		return false;
	case TYPE_INTEGER:
		return type_is_integer(value->type);
	case TYPE_POINTER:
		return fits_pointer(type, value);
	case TYPE_STRING:
		return is_stringlike(value->type) || is_null_constant(value);
	default:
		/* Storing 0 is the way to free a dynamic variable, whatever its type. */
		return type_same(type, value->type) || is_null_constant(value);
	}
}

static struct expr *pointer_into(struct checker *checker, struct expr *object, const struct type *target)
{
	const struct type *type = type_pointer(&checker->lang->types, target, 8, is_in_userland(object));
	if (object->kind == EXPR_DEREF)
		return convert(checker, object->operand, type);
	return new_operation(checker, EXPR_ADDRESS, type, object);
}

struct expr *address_of(struct checker *checker, struct expr *object)
{
	return pointer_into(checker, object, object->type);
}

struct expr *decay(struct checker *checker, struct expr *expr)
{
	if (expr && expr->type->kind == TYPE_STRING)
		return pointer_into(checker, expr, checker->lang->types.char_type);
	return expr && expr->type->kind == TYPE_ARRAY ? pointer_into(checker, expr, expr->type->target) : expr;
}

static struct expr *to_scalar(struct checker *checker, struct expr *expr, const struct type *type)
{
	if (expr && type_is_integer(type) && type->rank == RANK_BOOL && !type_same(type, expr->type))
		expr = fold_binary(checker, expr->span, OP_NOT_EQUAL, expr,
				   new_integer(checker, expr->span, expr->type, 0));
	if (type->size == 8)
		expr = uncut(checker, expr);
	if (!expr || expr->type == type)
		return expr;
	if (expr->kind == EXPR_INTEGER)
		return new_integer(checker, expr->span, type, expr->integer);
	return new_operation(checker, EXPR_CAST, type, expr);
}

static struct expr *to_string(struct checker *checker, struct expr *expr)
{
	struct types *types = &checker->lang->types;
	if (expr->type->kind == TYPE_STRING)
		return expr;
	if (type_is_integer(expr->type))
		expr = convert(checker, expr, type_pointer(types, types->char_type, 8, false));
	else if (expr->type->kind == TYPE_ARRAY && expr->type->count == 0)
		expr = decay(checker, expr); /* It ends a struct, and is as long as the string. */
	return new_operation(checker, EXPR_TO_STRING, types->string, expr);
}

struct expr *convert(struct checker *checker, struct expr *expr, const struct type *type)
{
	if (!expr)
		return NULL;
	if (type_is_scalar(type))
		return to_scalar(checker, decay(checker, expr), type);
	if (type->kind == TYPE_VOID)
		return new_operation(checker, EXPR_CAST, type, expr);
	if (is_null_constant(expr))
		return new_expr(checker, (struct expr){ EXPR_ZERO, .type = type, expr->span });
	return type->kind == TYPE_STRING ? to_string(checker, expr) : expr;
}

const struct type *promoted_type(struct checker *checker, const struct expr *expr)
{
	const struct types *types = &checker->lang->types;
	const struct type *type = expr->type;
	const struct expr *field = expr->kind == EXPR_ASSIGN || expr->kind == EXPR_MODIFY ? expr->assign.target : expr;
	uint32_t width = field->kind == EXPR_MEMBER ? field->member.member->bit_width : 0;
	if (type->rank < RANK_INT || (width && width < 32))
		return types->int_type;
	return type->tagged || type == types->wide_int ? types->integers[type->rank][type->is_signed] : type;
}

const struct type *arithmetic_type(struct checker *checker, const struct expr *left, const struct expr *right)
{
	const struct type *higher = promoted_type(checker, left), *lower = promoted_type(checker, right);
	if (higher->rank < lower->rank || (higher->rank == lower->rank && higher->size < lower->size)) {
		const struct type *swapped = higher;
		higher = lower;
		lower = swapped;
	}
	if (!higher->is_signed || lower->is_signed || higher->size > lower->size)
		return higher;
	const struct types *types = &checker->lang->types;
	return higher->rank == RANK_LONG && higher->size == 4 ? types->long32[false]
							      : types->integers[higher->rank][false];
}

static const struct type *decayed_type(struct checker *checker, const struct expr *expr)
{
	if (expr->type->kind == TYPE_ARRAY)
		return type_pointer(&checker->lang->types, expr->type->target, 8, is_in_userland(expr));
	return expr->type;
}

const struct type *common_type(struct checker *checker, const struct expr *left, const struct expr *right)
{
	const struct type *string = checker->lang->types.string;
	if (type_is_integer(left->type) && type_is_integer(right->type))
		return arithmetic_type(checker, left, right);
	if (left->type->kind == TYPE_STRING || right->type->kind == TYPE_STRING)
		return is_assignable(string, left) && is_assignable(string, right) ? string : NULL;

	const struct type *first = decayed_type(checker, left), *second = decayed_type(checker, right);
	if (first->kind == TYPE_POINTER && fits_pointer(first, right))
		return first->target->kind == TYPE_VOID && second->kind == TYPE_POINTER ? second : first;
	if (second->kind == TYPE_POINTER)
		return fits_pointer(second, left) ? second : NULL;
	return type_same(first, second) ? first : NULL;
}

const struct type *stored_type(struct lang *lang, const struct type *type)
{
	if (is_char_array(type) && type->target->is_signed)
		return lang->types.string;
	return type->kind == TYPE_POINTER && type->size < 8
		       ? type_pointer(&lang->types, type->target, 8, type->is_userland)
		       : type;
}
