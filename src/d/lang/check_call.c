/* Calls of built-ins, checked against their signatures. */
#include "d/lang/checker.h"
#include "d/lang/parser.h"

struct symbol *find_function(struct checker *checker, const struct syntax *call)
{
	struct lang *lang = checker->lang;
	struct span span = { call->span.source, call->span.offset, MIN(strlen(call->text), call->span.length) };
	struct symbol *symbol = table_get(&lang->scopes.system, call->text);
	if (source_is_program(span.source))
		lang->user = span;
	if (symbol && symbol_is_function(symbol))
		return symbol;
	symbol = scope_find(lang, span, call->text);
	if (symbol)
		return FAIL(lang, span, "D_FUNC_IDKIND", "the %s %s cannot be called", symbol_kind_name(symbol),
			    call->text);

	struct suggestion suggestion = { .name = call->text };
	VEC_FOR (builtin, &lang->host->builtins) {
		if ((*builtin)->kind != BUILTIN_VARIABLE)
			suggestion_offer(&suggestion, (*builtin)->name);
	}
	report(lang, span, "D_FUNC_UNDEF", "undefined function name: %s", call->text);
	report_suggestion(lang, &suggestion);
	return NULL;
}

/* Built-ins take addresses as integers and as pointers alike. */
static bool fits_parameter(const struct type *type, const struct expr *argument)
{
	bool takes_address = type_is_integer(type) ? type->size == 8 && !type->is_signed
						   : type->kind == TYPE_POINTER && type->target->kind == TYPE_VOID;
	if (takes_address && (type_is_scalar(argument->type) || argument->type->kind == TYPE_ARRAY))
		return true;
	return is_assignable(type, argument);
}

static bool check_count(struct checker *checker, const struct signature *signature, const struct call *call)
{
	size_t count = call->arguments.count, most = signature->parameters.count;
	if (count >= signature->required && (count <= most || signature->is_variadic))
		return true;
	const char *bound = "";
	if (signature->is_variadic || signature->required != most)
		bound = count < signature->required ? "at least " : "at most ";
	return FAIL(checker->lang, call->span, "D_PROTO_LEN",
		    "%s%s prototype mismatch: %zu arg%s passed, %s%zu expected", call->builtin->name,
		    call->builtin->kind == BUILTIN_VARIABLE ? "[ ]" : "( )", count, plural(count), bound,
		    count < signature->required ? signature->required : most);
}

static bool apply_signature(struct checker *checker, struct symbol *symbol, struct call *call)
{
	struct lang *lang = checker->lang;
	const struct builtin *builtin = call->builtin = symbol->builtin;
	if (!symbol->signature && !(symbol->signature = parse_signature(lang, builtin->signature)))
		return false;
	const struct signature *signature = symbol->signature;
	if (!check_count(checker, signature, call))
		return false;
	for (size_t i = 0; i < call->arguments.count && i < signature->parameters.count; i++) {
		const struct type *type = signature->parameters.items[i];
		struct expr **argument = &call->arguments.items[i];
		if (type && !fits_parameter(type, *argument))
			return FAIL(lang, (*argument)->span, "D_PROTO_ARG",
				    "%s( ) argument #%zu has the type %s, but %s is expected", builtin->name, i + 1,
				    type_text(checker, *argument), type_name(&lang->types, type));
		if (type && !(*argument = convert(checker, *argument, type)))
			return false;
	}
	call->type = signature->result;
	if (builtin->flags & BUILTIN_DESTRUCTIVE)
		checker->destructive = builtin;
	return true;
}

bool check_arguments(struct checker *checker, struct symbol *symbol, struct syntax *const *arguments, size_t count,
		     struct call *call)
{
	return check_values(checker, arguments, count, &call->arguments) && apply_signature(checker, symbol, call);
}

/* An action here is bound to be refused by what uses its value, so its own `check` is not needed. */
static struct expr *finish_call(struct checker *checker, struct call *call)
{
	const struct builtin *builtin = call->builtin;
	if (builtin->kind < BUILTIN_ACTION && builtin->check && !builtin->check(checker, call))
		return NULL;
	return new_expr(checker, (struct expr){ EXPR_BUILTIN, .type = call->type, call->span,
						.call = { builtin, call->arguments } });
}

struct expr *check_builtin(struct checker *checker, struct symbol *symbol, struct span span,
			   struct syntax *const *arguments, size_t count)
{
	struct call call = { .span = span };
	return check_arguments(checker, symbol, arguments, count, &call) ? finish_call(checker, &call) : NULL;
}

struct expr *check_call(struct checker *checker, const struct syntax *syntax)
{
	struct symbol *symbol = find_function(checker, syntax);
	return symbol ? check_builtin(checker, symbol, syntax->span, syntax->operands, syntax->count) : NULL;
}

struct expr *call_subroutine(struct checker *checker, const char *name, struct expr *argument)
{
	struct call call = { .span = argument->span };
	ARENA_PUSH(&checker->lang->arena, &call.arguments, argument);
	struct symbol *symbol =
		find_function(checker, &(struct syntax){ SYNTAX_CALL, .span = call.span, .text = name });
	return symbol && apply_signature(checker, symbol, &call) ? finish_call(checker, &call) : NULL;
}
