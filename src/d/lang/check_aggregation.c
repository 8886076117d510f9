/* Aggregations: `@name[keys] = function(...)`, and `@name` as the argument of an action. */
#include "d/lang/checker.h"

static const struct syntax *subscripted(const struct syntax *syntax)
{
	while (syntax->kind == SYNTAX_SUBSCRIPT)
		syntax = syntax->operands[0];
	return syntax;
}

bool is_aggregation_syntax(const struct syntax *syntax)
{
	return subscripted(syntax)->kind == SYNTAX_AGGREGATION;
}

struct expr *check_aggregation_name(struct checker *checker, const struct syntax *syntax)
{
	const struct symbol *symbol = scope_find(checker->lang, syntax->span, syntax->text);
	if (!symbol)
		return undefined(checker, syntax->span, syntax->text);
	return new_integer(checker, syntax->span, checker->lang->types.aggregation, symbol->aggregation->id);
}

static struct aggregation *define(struct checker *checker, const struct syntax *name, const struct builtin *function,
				  const struct expr_list *keys)
{
	struct lang *lang = checker->lang;
	struct aggregation *aggregation = ARENA_NEW(&lang->arena, struct aggregation);
	*aggregation = (struct aggregation){ name->text + 1, lang->program.aggregations.count, function->aggregation,
					     function, .span = name->span };
	if (!check_key_types(checker, keys, &aggregation->keys))
		return NULL;
	ARENA_PUSH(&lang->arena, &lang->program.aggregations, aggregation);
	scope_add(lang, name->span, name->text, (struct symbol){ SYMBOL_AGGREGATION, .aggregation = aggregation });
	return aggregation;
}

static bool widen(const struct type **key, const struct type *other)
{
	if (!type_is_integer(*key) || other->size <= (*key)->size)
		return false;
	*key = other;
	return true;
}

static struct aggregation *reuse(struct checker *checker, struct aggregation *aggregation, const struct syntax *target,
				 const struct call *call, const struct expr_list *keys)
{
	if (aggregation->function != call->builtin) {
		report(checker->lang, call->span, "D_AGG_REDEF",
		       "aggregation redefined: @%s uses %s( ) here, but %s( ) on line %u", aggregation->name,
		       call->builtin->name, aggregation->function->name, span_locate(aggregation->span).line);
		return NULL;
	}
	if (!match_keys(checker, target->span, subscripted(target)->text, &aggregation->keys, keys))
		return NULL;
	/* After @[0], the key of @[timestamp] must not be cut to an int. */
	for (size_t i = 0; i < keys->count; i++)
		widen(&aggregation->keys.items[i], keys->items[i]->type);
	return aggregation;
}

bool check_aggregation_update(struct checker *checker, const struct syntax *assignment, struct aggregation_update *out)
{
	struct lang *lang = checker->lang;
	const struct syntax *target = assignment->operands[0], *name = subscripted(target),
			    *value = assignment->operands[1];
	if (target != name && target->operands[0] != name)
		return FAIL(lang, target->span, "D_AGG_MDIM",
			    "an aggregation takes all its keys in one pair of brackets");
	if (target != name && !check_values(checker, target->operands + 1, target->count - 1, &out->keys))
		return false;

	struct symbol *function = value->kind == SYNTAX_CALL ? find_function(checker, value) : NULL;
	if (!function || function->builtin->kind != BUILTIN_AGGREGATING)
		return check_raw(checker, value) &&
		       FAIL(lang, value->span, "D_AGG_FUNC",
			    "%s must be assigned the result of an aggregating function", name->text);
	struct call call = { .span = value->span, .update = out };
	if (!check_arguments(checker, function, value->operands, value->count, &call))
		return false;

	struct symbol *known = scope_find(lang, name->span, name->text);
	call.aggregation = known ? reuse(checker, known->aggregation, target, &call, &out->keys)
				 : define(checker, name, call.builtin, &out->keys);
	out->aggregation = call.aggregation;
	if (!call.aggregation || (call.builtin->check && !call.builtin->check(checker, &call)))
		return false;
	ARENA_PUSH(&lang->arena, &lang->updates, out);
	return true;
}

void join_aggregations(struct lang *lang, const struct aggregation *first, const struct aggregation *second)
{
	if (first != second)
		ARENA_PUSH(&lang->arena, &lang->joined, { first->id, second->id });
}

/* Returns whether anything changed. */
static bool widen_joined(struct lang *lang)
{
	bool changed = false;
	VEC_FOR (pair, &lang->joined) {
		struct type_list *first = &lang->program.aggregations.items[pair->first]->keys;
		struct type_list *second = &lang->program.aggregations.items[pair->second]->keys;
		for (size_t i = 0; i < first->count; i++)
			changed |=
				widen(&first->items[i], second->items[i]) || widen(&second->items[i], first->items[i]);
	}
	return changed;
}

bool finish_aggregations(struct lang *lang)
{
	while (widen_joined(lang))
		continue;
	struct checker checker = { lang };
	VEC_FOR (update, &lang->updates) {
		struct expr_list *keys = &(*update)->keys;
		for (size_t i = 0; i < keys->count; i++)
			keys->items[i] = convert(&checker, keys->items[i], (*update)->aggregation->keys.items[i]);
	}
	return !lang->error;
}
