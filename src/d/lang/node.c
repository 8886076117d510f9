/* Making the nodes of the checked tree, and simple questions about them. */
#include "d/lang/checker.h"
#include "d/lang/visit.h"

/* Inlines that each use the one before twice would otherwise grow without bound. */
#define EXPANDED_NODES_MAX 1000000

struct measure {
	uint32_t depth;
	bool lacks_operand;
};

static void measure_operand(void *context, const struct expr *operand)
{
	struct measure *measure = context;
	if (operand)
		measure->depth = MAX(measure->depth, operand->depth + 1);
	else
		measure->lacks_operand = true;
}

struct expr *new_expr(struct checker *checker, struct expr expr)
{
	struct lang *lang = checker->lang;
	struct measure measure = { 0 };
	expr_visit_operands(&expr, measure_operand, &measure);
	if (measure.lacks_operand)
		return NULL;
	expr.depth = measure.depth;
	if (expr.depth > 4 * NESTING_MAX)
		return FAIL(lang, expr.span, "D_NESTING", "the expression is nested too deeply once it is expanded");
	if (checker->expansions && ++lang->expanded_nodes > EXPANDED_NODES_MAX)
		return FAIL(lang, expr.span, "D_NESTING", "inlines and translators expand to more than %d operations",
			    EXPANDED_NODES_MAX);
	return arena_copy(&lang->arena, &expr, sizeof(expr));
}

struct expr *new_integer(struct checker *checker, struct span span, const struct type *type, uint64_t value)
{
	return new_expr(checker, (struct expr){ EXPR_INTEGER, .type = type, span, .integer = type_wrap(type, value) });
}

struct expr *new_operation(struct checker *checker, enum expr_kind kind, const struct type *type, struct expr *operand)
{
	return operand ? new_expr(checker, (struct expr){ kind, .type = type, operand->span, .operand = operand })
		       : NULL;
}

const char *type_text(struct checker *checker, const struct expr *expr)
{
	return type_name(&checker->lang->types, expr->type);
}

const char *operator_text(enum operator_kind op)
{
	static const char *const texts[] = {
		[OP_NEGATE] = "-",
		[OP_COMPLEMENT] = "~",
		[OP_NOT] = "!",
		[OP_ADD] = "+",
		[OP_SUBTRACT] = "-",
		[OP_MULTIPLY] = "*",
		[OP_DIVIDE] = "/",
		[OP_REMAINDER] = "%",
		[OP_AND] = "&",
		[OP_OR] = "|",
		[OP_XOR] = "^",
		[OP_SHIFT_LEFT] = "<<",
		[OP_SHIFT_RIGHT] = ">>",
		[OP_EQUAL] = "==",
		[OP_NOT_EQUAL] = "!=",
		[OP_LESS] = "<",
		[OP_LESS_EQUAL] = "<=",
		[OP_GREATER] = ">",
		[OP_GREATER_EQUAL] = ">=",
		[OP_LOGICAL_AND] = "&&",
		[OP_LOGICAL_OR] = "||",
		[OP_LOGICAL_XOR] = "^^",
	};
	return texts[op];
}

bool is_integer_constant(const struct expr *expr)
{
	return expr->kind == EXPR_INTEGER && type_is_integer(expr->type);
}

bool is_positive_constant(const struct expr *expr)
{
	return is_integer_constant(expr) && (expr->type->is_signed ? (int64_t)expr->integer > 0 : expr->integer != 0);
}

bool is_null_constant(const struct expr *expr)
{
	return is_integer_constant(expr) && expr->integer == 0;
}

bool is_action_call(const struct expr *expr)
{
	return expr->kind == EXPR_BUILTIN && expr->call.builtin->kind >= BUILTIN_ACTION;
}

const struct aggregation *as_aggregation(struct checker *checker, const struct expr *expr)
{
	const struct lang *lang = checker->lang;
	return expr->type == lang->types.aggregation ? lang->program.aggregations.items[expr->integer] : NULL;
}

bool check_error(struct checker *checker, struct span span, const char *tag, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vreport(checker->lang, span, tag, format, arguments);
	va_end(arguments);
	return false;
}
