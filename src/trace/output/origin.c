#include "trace/output/origin.h"

#include "base/text.h"
#include "d/lang/builtin.h"
#include "d/lang/visit.h"

/* A pass follows one assignment between variables. A longer chain is not worth quadratic time. */
enum { MOST_PASSES = 32 };

/* A subroutine that takes strings only rearranges them. One that takes none, such as copyinstr(), reads from outside.
 */
static bool is_own_call(const struct origins *origins, const struct expr *call)
{
	bool has_string = false;
	VEC_FOR (argument, &call->call.arguments) {
		if ((*argument)->type->kind != TYPE_STRING)
			continue;
		if (!is_own_text(origins, *argument))
			return false;
		has_string = true;
	}
	/* strtok() may go on with a string from an earlier call. */
	const char *name = call->call.builtin->name;
	return has_string ? !text_equal(name, "strtok") : text_equal(name, "lltostr");
}

bool is_own_text(const struct origins *origins, const struct expr *expr)
{
	switch (expr->kind) {
	case EXPR_STRING:
	case EXPR_INTEGER:
	case EXPR_ZERO:
		return true;
	case EXPR_CONDITIONAL:
		return is_own_text(origins, expr->conditional.then) &&
		       is_own_text(origins, expr->conditional.otherwise);
	case EXPR_VARIABLE:
		return expr->type->kind == TYPE_STRING && !origins->is_foreign[expr->variable.variable->id];
	case EXPR_BUILTIN:
		return expr->type->kind == TYPE_STRING && is_own_call(origins, expr);
	default:
		return false;
	}
}

static void mark_foreign(struct origins *origins, const struct expr *target)
{
	while (target->kind == EXPR_INDEX)
		target = target->index.object;
	if (target->kind == EXPR_VARIABLE && !origins->is_foreign[target->variable.variable->id])
		origins->is_foreign[target->variable.variable->id] = origins->has_changed = true;
}

static void note_stores(void *context, const struct expr *expr)
{
	struct origins *origins = context;
	if (expr->kind == EXPR_MODIFY || (expr->kind == EXPR_ASSIGN && !is_own_text(origins, expr->assign.value)))
		mark_foreign(origins, expr->assign.target);
	/* Anything can be written through a pointer. */
	if (expr->kind == EXPR_ADDRESS)
		mark_foreign(origins, expr->operand);
}

void origins_init(struct origins *origins, const struct program *program)
{
	*origins = (struct origins){ xcalloc(program->variables.count, sizeof(bool)), true };
	for (int pass = 0; origins->has_changed && pass < MOST_PASSES; pass++) {
		origins->has_changed = false;
		VEC_FOR (clause, &program->clauses)
			clause_visit(*clause, note_stores, origins);
	}
	if (origins->has_changed)
		memset(origins->is_foreign, true, program->variables.count);
}

void origins_deinit(struct origins *origins)
{
	free(origins->is_foreign);
}
