/* What clauses can see of a thread. A provider may fire a probe wherever all of that is the same. */
#include "base/text.h"
#include "d/lang/builtin.h"
#include "d/lang/visit.h"
#include "trace/provider/dtrace.h"
#include "trace/session/state.h"

#include "abi/user_site.h"

static bool reads_other_register(const struct expr *call)
{
	if (!text_equal(call->call.builtin->name, "uregs"))
		return false;
	const struct expr *index = call->call.arguments.items[0];
	return index->kind != EXPR_INTEGER || (index->integer != PC_REGISTER && index->integer != SP_REGISTER);
}

static void note_needs(void *context, const struct expr *expr)
{
	unsigned *flags = context;
	if (expr->type->is_userland || (expr->kind == EXPR_BUILTIN && expr->call.builtin->flags & BUILTIN_READS_USER))
		*flags |= NEEDS_MEMORY;
	if (expr->kind == EXPR_BUILTIN && reads_other_register(expr))
		*flags |= NEEDS_REGISTERS;
	if (expr->kind == EXPR_VARIABLE && expr->variable.variable->scope == SCOPE_GLOBAL)
		*flags |= NEEDS_ORDER;
}

static bool has_action(const struct statement_list *statements, unsigned flag)
{
	VEC_FOR (entry, statements) {
		const struct statement *statement = *entry;
		if (statement->kind == STATEMENT_ACTION && statement->action.builtin->flags & flag)
			return true;
		if (statement->kind == STATEMENT_IF &&
		    (has_action(&statement->branch.then, flag) || has_action(&statement->branch.otherwise, flag)))
			return true;
	}
	return false;
}

static struct probe_needs needs_of(const struct session *session, const struct enabled_probe *enabled)
{
	struct probe_needs needs = { 0 };
	VEC_FOR (epid, &enabled->epids) {
		const struct clause *clause = session->enablings.items[*epid - 1].clause;
		const struct compiled_clause *compiled = compiled_clause_of(session, *epid);
		needs.arguments |= compiled->arguments_used;
		needs.flags |= (compiled->uses_stacks ? NEEDS_STACK : 0) | (compiled->record_size ? NEEDS_ORDER : 0);
		needs.flags |= has_action(&clause->statements, BUILTIN_READS_USER) ? NEEDS_MEMORY : 0;
		clause_visit(clause, note_needs, &needs.flags);
	}
	return needs;
}

void needs_announce(struct session *session)
{
	/* ERROR's clauses run within the firing that faulted. */
	unsigned of_error = 0;
	TABLE_FOR (entry, &session->probes) {
		const struct enabled_probe *enabled = entry->pointer;
		if (enabled->probe->id == PROBE_ERROR)
			of_error = needs_of(session, enabled).flags;
	}
	for (size_t i = session->probes_hooked; i < session->probes.entries.count; i++) {
		const struct enabled_probe *enabled = session->probes.entries.items[i].pointer;
		const struct provider *provider = enabled->probe->owner;
		if (!provider->foresee)
			continue;
		struct probe_needs needs = needs_of(session, enabled);
		needs.flags |= of_error;
		provider->foresee(catalog_context(&session->catalog, provider), enabled->probe, needs);
	}
}
