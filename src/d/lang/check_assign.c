/* Assignments, and the variables that they bring into being. */
#include "d/lang/checker.h"

static const struct expr *whole_object(const struct expr *expr)
{
	while (expr->kind == EXPR_MEMBER || expr->kind == EXPR_INDEX)
		expr = expr->kind == EXPR_MEMBER ? expr->member.object : expr->index.object;
	return expr;
}

static bool is_builtin_variable(const struct expr *expr)
{
	return expr->kind == EXPR_PROBE_ARGUMENT ||
	       (expr->kind == EXPR_BUILTIN && expr->call.builtin->kind == BUILTIN_VARIABLE);
}

bool is_lvalue(const struct syntax *syntax, const struct expr *expr)
{
	bool names_object = syntax->kind == SYNTAX_NAME || syntax->kind == SYNTAX_SUBSCRIPT ||
			    syntax->kind == SYNTAX_DOT || syntax->kind == SYNTAX_ARROW || syntax->kind == SYNTAX_DEREF;
	expr = whole_object(expr);
	return names_object && (expr->kind == EXPR_VARIABLE || expr->kind == EXPR_DEREF || is_builtin_variable(expr));
}

/* This catches only what is plainly the kernel's. Any other store through a pointer is checked when it runs. */
static bool is_writable(const struct syntax *syntax, const struct expr *expr)
{
	while (syntax->kind != SYNTAX_NAME && syntax->kind != SYNTAX_CAST && syntax->count)
		syntax = syntax->operands[0];
	if (syntax->kind == SYNTAX_NAME && strchr(syntax->text, '`'))
		return false;
	while ((expr = whole_object(expr))->kind == EXPR_DEREF)
		expr = expr->operand;
	return !is_builtin_variable(expr);
}

static struct expr *store(struct checker *checker, const struct syntax *syntax, struct expr node)
{
	const struct expr *target = node.assign.target;
	if (!is_lvalue(syntax->operands[0], target))
		return FAIL(checker->lang, syntax->operands[0]->span, "D_OP_LVAL",
			    "only a variable or an object can be assigned");
	if (!is_writable(syntax->operands[0], target))
		return FAIL(checker->lang, syntax->operands[0]->span, "D_OP_WRITE",
			    "this is read-only, so it cannot be assigned");
	node.type = target->type;
	node.span = syntax->span;
	return cut(checker, new_expr(checker, node));
}

static struct expr *define_from(struct checker *checker, const struct syntax *target, const struct expr *value)
{
	const struct type *type = stored_type(checker->lang, value->type);
	if (type->kind == TYPE_VOID)
		return FAIL(checker->lang, value->span, "D_OP_INCOMPAT", "a variable cannot hold a value of type %s",
			    type_text(checker, value));
	const struct types *types = &checker->lang->types;
	return define_variable(checker, target, type == types->int_type ? types->wide_int : type);
}

struct expr *check_assign(struct checker *checker, const struct syntax *syntax)
{
	const struct syntax *left = syntax->operands[0];
	if (is_aggregation_syntax(left))
		return FAIL(checker->lang, syntax->span, "D_OP_DYN",
			    "an aggregation can only be assigned by a statement of its own");
	struct expr *target = NULL;
	if (!assigns_new_variable(checker, left) && !(target = check_value(checker, left)))
		return NULL;
	struct expr *value = check_value(checker, syntax->operands[1]);
	if (!value)
		return NULL;
	if (value->kind == EXPR_BUILTIN && value->call.builtin->kind == BUILTIN_AGGREGATING)
		return FAIL(checker->lang, left->span, "D_OP_INCOMPAT",
			    "%s( ) needs an aggregation, whose name begins with @", value->call.builtin->name);
	if (!target)
		target = assigns_new_variable(checker, left) ? define_from(checker, left, value)
							     : check_value(checker, left);
	if (!target)
		return NULL;
	if (target->type->kind == TYPE_ARRAY)
		return FAIL(checker->lang, syntax->span, "D_OP_ARRFUN", "an array cannot be assigned as a whole");
	if (!is_assignable(target->type, value))
		return incompatible(checker, syntax->span, target, "=", value);
	target = uncut(checker, target);
	return store(checker, syntax,
		     (struct expr){ EXPR_ASSIGN,
				    .assign = { .target = target, .value = convert(checker, value, target->type) } });
}

/* Both `a op= b`, and ++ and -- with a value of 1. */
static struct expr *modify(struct checker *checker, const struct syntax *syntax, struct expr *target,
			   struct expr *value)
{
	bool is_additive = syntax->op == OP_ADD || syntax->op == OP_SUBTRACT;
	if (!value)
		return NULL;
	if (!is_additive || (type_is_integer(target->type) && type_is_integer(value->type))) {
		target = uncut(checker, target);
		const struct type *type = check_integer_operands(checker, syntax, target, value);
		value = type ? convert(checker, value, type) : NULL;
	} else if (target->type->kind == TYPE_STRING || value->type->kind == TYPE_STRING ||
		   (has_stride(target->type) && !type_is_integer(value->type))) {
		return incompatible(checker, syntax->span, target, syntax->op == OP_ADD ? "+=" : "-=", value);
	} else if (target->type->kind != TYPE_POINTER || !has_stride(target->type)) {
		return FAIL(checker->lang, syntax->span, "D_OP_VFPTR",
			    "cannot step a value of type %s by one of type %s", type_text(checker, target),
			    type_text(checker, value));
	} else {
		value = scale(checker, value, target->type);
	}
	return store(
		checker, syntax,
		(struct expr){ EXPR_MODIFY, .assign = { syntax->op, syntax->kind == SYNTAX_POSTFIX, target, value } });
}

struct expr *check_modify(struct checker *checker, const struct syntax *syntax)
{
	if (assigns_new_variable(checker, syntax->operands[0]))
		return unassigned(checker, syntax->operands[0]);
	struct expr *target = check_value(checker, syntax->operands[0]);
	return target ? modify(checker, syntax, target, check_value(checker, syntax->operands[1])) : NULL;
}

struct expr *check_increment(struct checker *checker, const struct syntax *syntax)
{
	const struct types *types = &checker->lang->types;
	const struct syntax *operand = syntax->operands[0];
	struct expr *target = assigns_new_variable(checker, operand) ? define_variable(checker, operand, types->int64)
								     : check_value(checker, operand);
	if (!target)
		return NULL;
	if (!type_is_scalar(target->type))
		return not_scalar(checker, syntax->op == OP_ADD ? "++" : "--", target);
	return modify(checker, syntax, target, new_integer(checker, syntax->span, types->int_type, 1));
}
