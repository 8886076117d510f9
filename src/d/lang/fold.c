/*
 * Builds the nodes of arithmetic, or the constant that it comes to.
 *
 * DTrace computes in 64 bits whatever the type, so scripts write `elapsed > seconds * 1000000000` and `1 << bit`, and
 * mean it. C leaves such an overflow of int undefined, so one rule can be true to both. Arithmetic on int is done in 64
 * bits, under a cast back to int that whatever wants more than an int takes off again. A constant that overflows
 * becomes a long.
 *
 * An undeclared int variable holds 64 bits in the same way, so that `last = 0` does not ruin a later `last =
 * timestamp`.
 */
#include "d/lang/checker.h"

static bool is_int(const struct type *type)
{
	return type->is_signed && type->size == 4;
}

struct expr *cut(struct checker *checker, struct expr *expr)
{
	const struct types *types = &checker->lang->types;
	return expr && expr->type == types->wide_int ? new_operation(checker, EXPR_CAST, types->int_type, expr) : expr;
}

struct expr *uncut(struct checker *checker, struct expr *expr)
{
	bool is_cut = expr && expr->kind == EXPR_CAST && is_int(expr->type) &&
		      expr->operand->type == checker->lang->types.wide_int;
	return is_cut ? expr->operand : expr;
}

static struct expr *widened(struct checker *checker, struct expr *operand)
{
	return convert(checker, operand, checker->lang->types.wide_int);
}

static struct expr *result(struct checker *checker, struct span span, const struct type *type, uint64_t value)
{
	if (type->is_signed && type_wrap(type, value) != value)
		type = checker->lang->types.integers[RANK_LONG][true];
	return new_integer(checker, span, type, value);
}

struct expr *fold_unary(struct checker *checker, struct span span, enum operator_kind op, struct expr *operand)
{
	if (!operand)
		return NULL;
	const struct type *type = op == OP_NOT ? checker->lang->types.int_type : operand->type;
	if (operand->kind == EXPR_INTEGER) {
		uint64_t value = operand->integer;
		return result(checker, span, type, op == OP_NOT ? !value : op == OP_NEGATE ? -value : ~value);
	}
	if (op == OP_NOT || !is_int(type))
		return new_expr(checker, (struct expr){ EXPR_UNARY, .type = type, span,
							.unary = { op, uncut(checker, operand) } });
	return new_operation(checker, EXPR_CAST, type, fold_unary(checker, span, op, widened(checker, operand)));
}

static uint64_t divide(enum operator_kind op, bool is_signed, uint64_t a, uint64_t b)
{
	if (!is_signed)
		return op == OP_DIVIDE ? a / b : a % b;
	if ((int64_t)b == -1) /* The most negative number would trap. */
		return op == OP_DIVIDE ? -a : 0;
	return op == OP_DIVIDE ? (int64_t)a / (int64_t)b : (int64_t)a % (int64_t)b;
}

static uint64_t compute(enum operator_kind op, bool is_signed, uint64_t a, uint64_t b)
{
	int order = is_signed ? COMPARE((int64_t)a, (int64_t)b) : COMPARE(a, b);
	switch (op) {
	case OP_ADD:
		return a + b;
	case OP_SUBTRACT:
		return a - b;
	case OP_MULTIPLY:
		return a * b;
	case OP_DIVIDE:
	case OP_REMAINDER:
		return divide(op, is_signed, a, b);
	case OP_AND:
		return a & b;
	case OP_OR:
		return a | b;
	case OP_XOR:
		return a ^ b;
	case OP_SHIFT_LEFT:
		return a << (b & 63);
	case OP_SHIFT_RIGHT:
		return is_signed ? (uint64_t)((int64_t)a >> (b & 63)) : a >> (b & 63);
	case OP_EQUAL:
		return order == 0;
	case OP_NOT_EQUAL:
		return order != 0;
	case OP_LESS:
		return order < 0;
	case OP_LESS_EQUAL:
		return order <= 0;
	case OP_GREATER:
		return order > 0;
	case OP_GREATER_EQUAL:
		return order >= 0;
	case OP_LOGICAL_AND:
		return a && b;
	case OP_LOGICAL_OR:
		return a || b;
	default:
		return !a != !b;
	}
}

struct expr *fold_binary(struct checker *checker, struct span span, enum operator_kind op, struct expr *left,
			 struct expr *right)
{
	if (!left || !right)
		return NULL;
	if ((op == OP_DIVIDE || op == OP_REMAINDER) && is_null_constant(right))
		return FAIL(checker->lang, span, "D_DIV_ZERO", "expression contains division by zero");
	const struct type *type = op >= OP_EQUAL ? checker->lang->types.int_type : left->type;
	if (left->kind == EXPR_INTEGER && right->kind == EXPR_INTEGER)
		return result(checker, span, type, compute(op, left->type->is_signed, left->integer, right->integer));
	if (op < OP_LOGICAL_AND && is_int(left->type)) {
		struct expr *wide = fold_binary(checker, span, op, widened(checker, left), widened(checker, right));
		return op >= OP_EQUAL ? wide : new_operation(checker, EXPR_CAST, type, wide);
	}
	return new_expr(checker, (struct expr){ EXPR_BINARY, .type = type, span,
						.binary = { op, uncut(checker, left), uncut(checker, right) } });
}

struct expr *fold_conditional(struct checker *checker, struct span span, struct expr *condition, struct expr *then,
			      struct expr *otherwise)
{
	if (!then || !otherwise)
		return NULL;
	if (condition->kind == EXPR_INTEGER)
		return condition->integer ? then : otherwise;
	if (uncut(checker, then) != then || uncut(checker, otherwise) != otherwise)
		return new_operation(checker, EXPR_CAST, then->type,
				     fold_conditional(checker, span, condition, widened(checker, then),
						      widened(checker, otherwise)));
	return new_expr(checker, (struct expr){ EXPR_CONDITIONAL, .type = then->type, span,
						.conditional = { uncut(checker, condition), then, otherwise } });
}
