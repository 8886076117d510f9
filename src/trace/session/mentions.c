#include "trace/session/mentions.h"

#include "base/text.h"
#include "d/lang/builtin.h"
#include "d/lang/visit.h"
#include "trace/session/state.h"

struct search {
	const char *name;
	bool is_found;
};

static void look_at(void *context, const struct expr *expr)
{
	struct search *search = context;
	search->is_found |= expr->kind == EXPR_BUILTIN && text_equal(expr->call.builtin->name, search->name);
}

bool script_mentions(const struct probe_catalog *catalog, const char *builtin)
{
	struct search search = { .name = builtin };
	VEC_FOR (clause, &CONTAINER_OF(catalog, struct session, catalog)->program->clauses)
		clause_visit(*clause, look_at, &search);
	return search.is_found;
}
