/* Clauses and their statements, and the rules on the order of actions. */
#include "d/lang/checker.h"

/* What a run of statements has done so far. As in DTrace, each branch of an `if` starts afresh. */
struct history {
	bool has_recorded;
	bool has_speculated;
	bool has_committed;
};

static bool misplaced(struct checker *checker, const struct statement *statement, const char *tag, const char *what,
		      const char *earlier)
{
	return FAIL(checker->lang, statement->span, tag, "%s may not follow %s", what, earlier);
}

static bool check_speculation_order(struct checker *checker, const struct statement *statement, struct history *history)
{
	if (statement->action.builtin->action == ACTION_COMMIT) {
		if (history->has_committed)
			return misplaced(checker, statement, "D_COMM_COMM", "commit( )", "commit( )");
		history->has_committed = true;
		return !history->has_recorded ||
		       misplaced(checker, statement, "D_COMM_DREC", "commit( )", "an action that records data");
	}
	if (history->has_speculated)
		return misplaced(checker, statement, "D_SPEC_SPEC", "speculate( )", "speculate( )");
	if (history->has_committed)
		return misplaced(checker, statement, "D_SPEC_COMM", "speculate( )", "commit( )");
	history->has_speculated = true;
	return !history->has_recorded ||
	       misplaced(checker, statement, "D_SPEC_DREC", "speculate( )", "an action that records data");
}

static bool check_order(struct checker *checker, const struct statement *statement, struct history *history)
{
	if (checker->destructive)
		return !history->has_speculated ||
		       misplaced(checker, statement, "D_ACT_SPEC", "a destructive action", "speculate( )");
	if (statement->kind == STATEMENT_AGGREGATE) {
		history->has_recorded = true;
		if (history->has_committed)
			return misplaced(checker, statement, "D_AGG_COMM", "an aggregation", "commit( )");
		return !history->has_speculated ||
		       misplaced(checker, statement, "D_AGG_SPEC", "an aggregation", "speculate( )");
	}
	if (statement->kind != STATEMENT_ACTION)
		return true;
	enum action_kind action = statement->action.builtin->action;
	if (action == ACTION_COMMIT || action == ACTION_SPECULATE)
		return check_speculation_order(checker, statement, history);
	if (action == ACTION_DISCARD)
		return true;
	if (action == ACTION_EXIT && history->has_speculated)
		return misplaced(checker, statement, "D_EXIT_SPEC", "exit( )", "speculate( )");
	history->has_recorded |= !history->has_speculated;
	return !history->has_committed ||
	       misplaced(checker, statement, "D_DREC_COMM", "an action that records data", "commit( )");
}

static bool check_permission(struct checker *checker, struct span span)
{
	const struct builtin *destructive = TAKE(checker->destructive);
	if (!destructive || checker->lang->host->options.destructive)
		return true;
	report(checker->lang, span, "D_DESTRUCTIVE", "destructive actions not allowed: %s( )", destructive->name);
	report_hint(checker->lang, "allow them with -w, or with #pragma D option destructive");
	return false;
}

static bool check_action(struct checker *checker, struct symbol *symbol, const struct syntax *syntax,
			 struct action *out)
{
	struct call call = { .span = syntax->span, .action = out };
	if (!check_arguments(checker, symbol, syntax->operands, syntax->count, &call))
		return false;
	out->builtin = call.builtin;
	if (call.builtin->check && !call.builtin->check(checker, &call))
		return false;
	out->arguments = call.arguments;
	return !checker->lang->error;
}

/* As a statement, stack() and its kin record their value. */
static bool trace_value(struct checker *checker, struct expr *value, struct statement *out)
{
	const struct symbol *trace =
		find_function(checker, &(struct syntax){ SYNTAX_CALL, .span = value->span, .text = "trace" });
	if (!trace)
		return false;
	out->kind = STATEMENT_ACTION;
	out->action = (struct action){ trace->builtin };
	ARENA_PUSH(&checker->lang->arena, &out->action.arguments, value);
	return true;
}

/*
 * `VERBOSE ? printf(...) : 1;` is how scripts chose actions before D had `if`. With a constant condition, the statement
 * is the chosen branch, and the other is not even checked.
 */
static const struct syntax *chosen_branch(struct checker *checker, const struct syntax *syntax)
{
	while (syntax->kind == SYNTAX_CONDITIONAL) {
		const struct expr *condition = check_value(checker, syntax->operands[0]);
		if (!condition || condition->kind != EXPR_INTEGER)
			break;
		syntax = syntax->operands[condition->integer ? 1 : 2];
	}
	return syntax;
}

static bool check_simple_statement(struct checker *checker, const struct syntax *syntax, struct statement *out)
{
	if (syntax->kind == SYNTAX_ASSIGN && is_aggregation_syntax(syntax->operands[0])) {
		out->kind = STATEMENT_AGGREGATE;
		return check_aggregation_update(checker, syntax, &out->update);
	}
	if (is_aggregation_syntax(syntax))
		return (syntax->kind == SYNTAX_SUBSCRIPT || check_raw(checker, syntax)) &&
		       FAIL(checker->lang, syntax->span, "D_AGG_NULL", "naming an aggregation has no effect");

	struct symbol *function = syntax->kind == SYNTAX_CALL ? find_function(checker, syntax) : NULL;
	if (function && function->builtin->kind == BUILTIN_ACTION) {
		out->kind = STATEMENT_ACTION;
		return check_action(checker, function, syntax, &out->action);
	}
	if (function && function->builtin->kind == BUILTIN_AGGREGATING)
		return FAIL(checker->lang, syntax->span, "D_AGG_FUNC",
			    "the result of %s( ) must be assigned to an aggregation", syntax->text);

	struct expr *value = check_value(checker, syntax);
	if (!value || !require_computable(checker, value))
		return false;
	if (function && type_is_opaque(value->type))
		return trace_value(checker, value, out);
	out->expression = uncut(checker, value);
	return true;
}

static struct expr *check_condition(struct checker *checker, const struct syntax *syntax)
{
	struct expr *condition = check_value(checker, syntax);
	if (!condition || type_is_scalar(condition->type))
		return condition && check_permission(checker, syntax->span) ? uncut(checker, condition) : NULL;
	report(checker->lang, syntax->span, "D_PRED_SCALAR", "a condition must be an integer or a pointer, not %s",
	       type_text(checker, condition));
	if (condition->type->kind == TYPE_STRING)
		report_hint(checker->lang, "compare the string with \"\"");
	return NULL;
}

static bool check_statements(struct checker *checker, const struct statement_syntax_list *list,
			     struct statement_list *out)
{
	struct history history = { 0 };
	*out = (struct statement_list){ 0 };
	VEC_FOR (syntax, list) {
		struct statement *statement = ARENA_NEW(&checker->lang->arena, struct statement);
		statement->span = syntax->expression->span;
		ARENA_PUSH(&checker->lang->arena, out, statement);
		if (syntax->is_if) {
			statement->kind = STATEMENT_IF;
			history = (struct history){ 0 };
			if (!(statement->branch.condition = check_condition(checker, syntax->expression)) ||
			    !check_statements(checker, &syntax->then, &statement->branch.then) ||
			    !check_statements(checker, &syntax->otherwise, &statement->branch.otherwise))
				return false;
		} else if (!check_simple_statement(checker, chosen_branch(checker, syntax->expression), statement) ||
			   !check_order(checker, statement, &history) || !check_permission(checker, statement->span)) {
			return false;
		}
	}
	return true;
}

static bool check_actions(struct lang *lang, const struct clause_syntax *syntax)
{
	lang->region = "action list";
	return check_statements(&(struct checker){ lang, syntax->clause }, &syntax->statements,
				&syntax->clause->statements);
}

static bool check_predicate(struct lang *lang, const struct clause_syntax *syntax)
{
	lang->region = "predicate";
	if (syntax->predicate)
		syntax->clause->predicate =
			check_condition(&(struct checker){ lang, syntax->clause }, syntax->predicate);
	return !lang->error;
}

/* Either part may hold the first assignment of a variable that the other reads. The actions are tried first. */
static bool check_parts(struct lang *lang, const struct clause_syntax *syntax)
{
	if (check_actions(lang, syntax))
		return check_predicate(lang, syntax);
	if (!syntax->predicate ||
	    !(text_equal(lang->error_tag, "D_IDENT_UNDEF") || text_equal(lang->error_tag, "D_VAR_UNDEF")))
		return false;

	struct error *first = TAKE(lang->error);
	if (check_predicate(lang, syntax)) {
		error_free(first);
		return check_actions(lang, syntax);
	}
	/* The predicate may lack only what the failed actions would have made. */
	forget_error(lang);
	lang->error = first;
	return false;
}

static bool match_probes(struct lang *lang, const struct clause *clause, const struct probe_description *description)
{
	struct lang_host *host = lang->host;
	size_t count = 1;
	AUTO_FREE char *hint = NULL;
	struct error *error = host->match ? host->match(host, clause, description, &count, &hint) : NULL;
	if (error) {
		report_host_error(lang, description->span, "D_PDESC_INVAL", error);
		return false;
	}
	if (count || host->options.zdefs)
		return true;
	if (description->id)
		report(lang, description->span, "D_PDESC_INVAL", "invalid probe identifier %u: there is no such probe",
		       description->id);
	else
		report(lang, description->span, "D_PDESC_ZERO",
		       "probe description %s:%s:%s:%s does not match any probes", description->provider,
		       description->module, description->function, description->name);
	if (hint)
		report_hint(lang, "%s", hint);
	return false;
}

bool check_clause(struct lang *lang, const struct clause_syntax *syntax)
{
	VEC_FOR (description, &syntax->clause->descriptions) {
		if (!match_probes(lang, syntax->clause, description))
			return false;
	}
	bool ok = check_parts(lang, syntax);
	lang->region = NULL;
	return ok && !lang->error;
}
