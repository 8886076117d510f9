/* Operators that compute: arithmetic, comparison, logic, and the choice of ?: */
#include "d/lang/checker.h"

void *incompatible(struct checker *checker, struct span span, const struct expr *left, const char *op,
		   const struct expr *right)
{
	return FAIL(checker->lang, span, "D_OP_INCOMPAT", "operands have incompatible types: \"%s\" %s \"%s\"",
		    type_text(checker, left), op, type_text(checker, right));
}

static void *not_integer(struct checker *checker, const char *tag, const char *op, const struct expr *operand)
{
	return FAIL(checker->lang, operand->span, tag, "operator %s requires an integer, not %s", op,
		    type_text(checker, operand));
}

void *not_scalar(struct checker *checker, const char *op, const struct expr *operand)
{
	return FAIL(checker->lang, operand->span, "D_OP_SCALAR", "operator %s requires an integer or a pointer, not %s",
		    op, type_text(checker, operand));
}

struct expr *check_unary(struct checker *checker, const struct syntax *syntax)
{
	/* `/!self->busy/` may come before any assignment, and then makes an integer. A plain global must exist. */
	const struct syntax *inner = syntax->operands[0];
	bool defines = (inner->kind != SYNTAX_NAME || strstr(inner->text, "->")) && is_new_variable(checker, inner);
	struct expr *operand =
		defines ? define_variable(checker, inner, checker->lang->types.int64) : check_value(checker, inner);
	if (!operand)
		return NULL;
	bool is_plus = syntax->kind == SYNTAX_PLUS;
	if (!is_plus && syntax->op == OP_NOT) {
		if (!type_is_scalar(operand->type))
			return not_scalar(checker, "!", operand);
		return fold_unary(checker, syntax->span, OP_NOT, operand);
	}
	if (!type_is_integer(operand->type))
		return not_integer(checker, syntax->op == OP_COMPLEMENT ? "D_OP_INT" : "D_OP_ARITH",
				   is_plus ? "+" : operator_text(syntax->op), operand);
	operand = convert(checker, operand, promoted_type(checker, operand));
	return is_plus ? operand : fold_unary(checker, syntax->span, syntax->op, operand);
}

const struct type *check_integer_operands(struct checker *checker, const struct syntax *syntax, const struct expr *left,
					  const struct expr *right)
{
	enum operator_kind op = syntax->op;
	const struct expr *wrong = !type_is_integer(left->type) ? left : !type_is_integer(right->type) ? right : NULL;
	if (wrong)
		return not_integer(checker, op == OP_MULTIPLY || op == OP_DIVIDE ? "D_OP_ARITH" : "D_OP_INT",
				   operator_text(op), wrong);
	if ((op == OP_DIVIDE || op == OP_REMAINDER) && is_null_constant(right))
		return FAIL(checker->lang, syntax->span, "D_DIV_ZERO", "expression contains division by zero");
	bool is_shift = op == OP_SHIFT_LEFT || op == OP_SHIFT_RIGHT;
	return is_shift ? promoted_type(checker, left) : arithmetic_type(checker, left, right);
}

static struct expr *combine(struct checker *checker, const struct syntax *syntax, const struct type *type,
			    struct expr *left, struct expr *right)
{
	if (!type)
		return NULL;
	return fold_binary(checker, syntax->span, syntax->op, convert(checker, left, type),
			   convert(checker, right, type));
}

bool has_stride(const struct type *pointer)
{
	return pointer->kind == TYPE_STRING || (is_addresslike(pointer) && type_size(pointer->target) != 0);
}

struct expr *scale(struct checker *checker, struct expr *count, const struct type *pointer)
{
	const struct type *int64 = checker->lang->types.int64;
	struct span span = count->span;
	uint64_t stride = type_size(pointer->target);
	count = convert(checker, count, int64);
	if (stride != 1)
		count = fold_binary(checker, span, OP_MULTIPLY, count, new_integer(checker, span, int64, stride));
	return convert(checker, count, pointer);
}

/* As in DTrace, a string plus an offset is again a string. */
static struct expr *offset_pointer(struct checker *checker, const struct syntax *syntax, struct expr *base,
				   struct expr *count)
{
	struct expr *pointer = decay(checker, base);
	if (!pointer)
		return NULL;
	struct expr *sum =
		fold_binary(checker, syntax->span, syntax->op, pointer, scale(checker, count, pointer->type));
	return base->type->kind == TYPE_STRING ? convert(checker, sum, base->type) : sum;
}

static struct expr *pointer_difference(struct checker *checker, const struct syntax *syntax, struct expr *left,
				       struct expr *right)
{
	const struct type *int64 = checker->lang->types.int64;
	uint64_t stride = left->type->kind == TYPE_STRING ? 1 : type_size(left->type->target);
	struct expr *bytes = combine(checker, syntax, int64, left, right);
	if (stride == 1)
		return bytes;
	return fold_binary(checker, syntax->span, OP_DIVIDE, bytes, new_integer(checker, syntax->span, int64, stride));
}

static struct expr *check_pointer_arithmetic(struct checker *checker, const struct syntax *syntax, struct expr *left,
					     struct expr *right)
{
	if (has_stride(left->type) && type_is_integer(right->type))
		return offset_pointer(checker, syntax, left, right);
	if (syntax->op == OP_ADD && type_is_integer(left->type) && has_stride(right->type))
		return offset_pointer(checker, syntax, right, left);
	if (syntax->op == OP_SUBTRACT && has_stride(left->type) && has_stride(right->type) &&
	    common_type(checker, left, right))
		return pointer_difference(checker, syntax, left, right);
	incompatible(checker, syntax->span, left, operator_text(syntax->op), right);
	if (left->type->kind == TYPE_STRING && right->type->kind == TYPE_STRING)
		report_hint(checker->lang, "strjoin() joins two strings");
	return NULL;
}

static struct expr *check_comparison(struct checker *checker, const struct syntax *syntax, struct expr *left,
				     struct expr *right)
{
	const struct type *type = common_type(checker, left, right);
	if (type && type_is_scalar(type))
		return combine(checker, syntax, type, left, right);
	if (!type || type->kind != TYPE_STRING)
		return incompatible(checker, syntax->span, left, operator_text(syntax->op), right);
	return new_expr(
		checker,
		(struct expr){ EXPR_STRING_COMPARE, .type = checker->lang->types.int_type, syntax->span,
			       .binary = { syntax->op, convert(checker, left, type), convert(checker, right, type) } });
}

/* The enumerators of the kernel's enums are not in scope, except in a comparison with a value of their type. */
static struct expr *check_right_operand(struct checker *checker, const struct syntax *syntax, const struct expr *left)
{
	const struct syntax *right = syntax->operands[1];
	const struct enumerator_list *enumerators = type_enumerators(left->type);
	if (enumerators && syntax->op >= OP_EQUAL && right->kind == SYNTAX_NAME && is_new_variable(checker, right)) {
		VEC_FOR (enumerator, enumerators) {
			if (text_equal(enumerator->name, right->text))
				return new_integer(checker, right->span, left->type, enumerator->value);
		}
	}
	return check_value(checker, right);
}

struct expr *check_binary(struct checker *checker, const struct syntax *syntax)
{
	struct expr *left = check_value(checker, syntax->operands[0]);
	struct expr *right = left ? check_right_operand(checker, syntax, left) : NULL;
	if (!right)
		return NULL;
	enum operator_kind op = syntax->op;
	if (op >= OP_LOGICAL_AND) {
		if (!type_is_scalar(left->type) || !type_is_scalar(right->type))
			return not_scalar(checker, operator_text(op), type_is_scalar(left->type) ? right : left);
		return fold_binary(checker, syntax->span, op, left, right);
	}
	if (op >= OP_EQUAL)
		return check_comparison(checker, syntax, left, right);
	if ((op == OP_ADD || op == OP_SUBTRACT) && !(type_is_integer(left->type) && type_is_integer(right->type)))
		return check_pointer_arithmetic(checker, syntax, left, right);
	return combine(checker, syntax, check_integer_operands(checker, syntax, left, right), left, right);
}

struct expr *check_conditional(struct checker *checker, const struct syntax *syntax)
{
	struct expr_list operands = { 0 };
	if (!check_values(checker, syntax->operands, 3, &operands))
		return NULL;
	struct expr *condition = operands.items[0], *then = operands.items[1], *otherwise = operands.items[2];
	if (!type_is_scalar(condition->type))
		return not_scalar(checker, "?:", condition);
	if (!require_computable(checker, then) || !require_computable(checker, otherwise))
		return NULL;
	const struct type *type = common_type(checker, then, otherwise);
	if (!type && condition->kind == EXPR_INTEGER)
		return condition->integer ? then : otherwise;
	if (!type)
		return incompatible(checker, syntax->span, then, ":", otherwise);
	return fold_conditional(checker, syntax->span, condition, convert(checker, then, type),
				convert(checker, otherwise, type));
}

struct expr *check_comma(struct checker *checker, const struct syntax *syntax)
{
	struct expr *left = check_value(checker, syntax->operands[0]);
	struct expr *right = left ? check_value(checker, syntax->operands[1]) : NULL;
	if (!right || !require_computable(checker, left) || !require_computable(checker, right))
		return NULL;
	return new_expr(checker, (struct expr){ EXPR_COMMA, .type = right->type, syntax->span,
						.binary = { .left = left, .right = right } });
}
