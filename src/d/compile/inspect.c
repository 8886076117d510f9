/* What can be told of an expression without running it. */
#include "d/compile/lower.h"

#include "base/text.h"

static const struct expr *without_widening(const struct expr *expr)
{
	while (expr->kind == EXPR_CAST && type_size(expr->type) >= 4)
		expr = expr->operand;
	return expr;
}

static bool is_builtin(const struct expr *expr, const char *name)
{
	return expr->kind == EXPR_BUILTIN && text_equal(expr->call.builtin->name, name);
}

static int32_t pid_constant(const struct expr *expr)
{
	return expr->kind == EXPR_INTEGER && expr->integer <= INT32_MAX ? (int32_t)expr->integer : 0;
}

bool is_plain(const struct expr *expr)
{
	expr = without_widening(expr);
	if (expr->kind == EXPR_BINARY || expr->kind == EXPR_STRING_COMPARE)
		return is_plain(expr->binary.left) && is_plain(expr->binary.right);
	if (expr->kind == EXPR_UNARY)
		return is_plain(expr->unary.operand);
	return expr->kind == EXPR_INTEGER || expr->kind == EXPR_STRING || expr->kind == EXPR_PROBE_ARGUMENT ||
	       (expr->kind == EXPR_BUILTIN && expr->call.builtin->kind == BUILTIN_VARIABLE &&
		!expr->call.arguments.count) ||
	       (expr->kind == EXPR_VARIABLE && !expr->variable.keys.count);
}

int32_t pid_compared_by(const struct expr *test)
{
	if (test->kind != EXPR_BINARY || test->binary.op != OP_EQUAL)
		return 0;
	const struct expr *left = without_widening(test->binary.left);
	const struct expr *right = without_widening(test->binary.right);
	return is_builtin(left, "pid") || is_builtin(right, "pid") ? MAX(pid_constant(left), pid_constant(right)) : 0;
}

void find_process_filter(const struct expr *test, struct compiled_clause *clause)
{
	test = without_widening(test);
	if (is_builtin(test, "progenyof"))
		clause->only_progeny_of = pid_constant(test->call.arguments.items[0]);
	if (test->kind != EXPR_BINARY)
		return;
	const struct expr *left = without_widening(test->binary.left);
	const struct expr *right = without_widening(test->binary.right);
	if (pid_compared_by(test))
		clause->only_pid = pid_compared_by(test);
	if (test->binary.op == OP_LOGICAL_AND) {
		find_process_filter(left, clause);
		if (!clause->only_pid && is_plain(left))
			find_process_filter(right, clause);
	}
}
