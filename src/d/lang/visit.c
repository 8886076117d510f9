#include "d/lang/visit.h"

struct visitor {
	expr_visitor *visit;
	void *context;
};

static void visit_list(const struct visitor *visitor, const struct expr_list *list)
{
	VEC_FOR (item, list)
		visitor->visit(visitor->context, *item);
}

static void visit_pair(const struct visitor *visitor, const struct expr *first, const struct expr *second)
{
	visitor->visit(visitor->context, first);
	visitor->visit(visitor->context, second);
}

void expr_visit_operands(const struct expr *expr, expr_visitor *visit, void *context)
{
	const struct visitor visitor = { visit, context };
	switch (expr->kind) {
	case EXPR_INTEGER:
	case EXPR_STRING:
	case EXPR_ZERO:
	case EXPR_PROBE_ARGUMENT:
	case EXPR_BOUND:
		break;
	case EXPR_VARIABLE:
		visit_list(&visitor, &expr->variable.keys);
		break;
	case EXPR_BUILTIN:
		visit_list(&visitor, &expr->call.arguments);
		break;
	case EXPR_UNARY:
		visit(context, expr->unary.operand);
		break;
	case EXPR_BINARY:
	case EXPR_STRING_COMPARE:
	case EXPR_COMMA:
		visit_pair(&visitor, expr->binary.left, expr->binary.right);
		break;
	case EXPR_CONDITIONAL:
		visit(context, expr->conditional.condition);
		visit_pair(&visitor, expr->conditional.then, expr->conditional.otherwise);
		break;
	case EXPR_ASSIGN:
	case EXPR_MODIFY:
		visit_pair(&visitor, expr->assign.target, expr->assign.value);
		break;
	case EXPR_CAST:
	case EXPR_TO_STRING:
	case EXPR_ADDRESS:
	case EXPR_DEREF:
		visit(context, expr->operand);
		break;
	case EXPR_MEMBER:
		visit(context, expr->member.object);
		break;
	case EXPR_INDEX:
		visit_pair(&visitor, expr->index.object, expr->index.index);
		break;
	case EXPR_STRUCT:
		VEC_FOR (field, &expr->fields)
			visit(context, field->value);
		break;
	case EXPR_LET:
		visit_pair(&visitor, expr->let.value, expr->let.body);
		break;
	}
}

static void descend(void *context, const struct expr *expr)
{
	const struct visitor *visitor = context;
	if (!expr)
		return;
	visitor->visit(visitor->context, expr);
	expr_visit_operands(expr, descend, context);
}

static void visit_statements(const struct visitor *visitor, const struct statement_list *statements)
{
	VEC_FOR (entry, statements) {
		const struct statement *statement = *entry;
		switch (statement->kind) {
		case STATEMENT_EXPRESSION:
			visitor->visit(visitor->context, statement->expression);
			break;
		case STATEMENT_ACTION:
			visit_list(visitor, &statement->action.arguments);
			break;
		case STATEMENT_AGGREGATE:
			visit_list(visitor, &statement->update.keys);
			visit_pair(visitor, statement->update.value, statement->update.increment);
			break;
		case STATEMENT_IF:
			visitor->visit(visitor->context, statement->branch.condition);
			visit_statements(visitor, &statement->branch.then);
			visit_statements(visitor, &statement->branch.otherwise);
			break;
		}
	}
}

void clause_visit(const struct clause *clause, expr_visitor *visit, void *context)
{
	struct visitor visitor = { visit, context };
	descend(&visitor, clause->predicate);
	visit_statements(&(struct visitor){ descend, &visitor }, &clause->statements);
}
