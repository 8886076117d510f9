/*
 * Inlines and translators. Each use checks the body anew, with the parameters bound to the arguments.
 *
 * The result of xlate is first only a promise, a `struct translation`. If a member is then taken, that member's
 * expression alone is checked and compiled; the whole struct is built only when it is used as a whole. So
 * curpsinfo->pr_pid costs one load, and works even if pr_psargs does not fit the running kernel.
 */
#include "d/lang/checker.h"

/* It passes for an expression of a void type, which nothing else accepts. */
struct translation {
	struct expr expr;
	const struct translator *translator;
	const struct type *type; /* The output type, or a pointer to it. */
	struct expr *input;
};

static struct translation *translation_of(const struct expr *expr)
{
	return expr->kind == EXPR_STRUCT && expr->type->kind == TYPE_VOID ? (struct translation *)expr : NULL;
}

const struct type *translated_type(const struct expr *expr)
{
	return translation_of(expr) ? translation_of(expr)->type : NULL;
}

static struct expr *new_translation(struct checker *checker, struct span span, struct translation translation)
{
	struct lang *lang = checker->lang;
	if (!translation.input)
		return NULL;
	const char *name = arena_printf(&lang->arena, "translated %s", type_name(&lang->types, translation.type));
	translation.expr = (struct expr){ EXPR_STRUCT, .type = type_new(&lang->types, TYPE_VOID, name, 0), span };
	return arena_copy(&lang->arena, &translation, sizeof(translation));
}

static bool is_constant(const struct expr *expr)
{
	return expr->kind == EXPR_INTEGER || expr->kind == EXPR_STRING;
}

static struct expr *copy_at(struct checker *checker, const struct expr *constant, struct span span)
{
	struct expr copy = *constant;
	copy.span = span;
	return new_expr(checker, copy);
}

/* The node's address must be known while its body is checked, so it is made first and completed by close_let(). */
static const struct binding *bind(struct checker *checker, const char *name, struct expr *value,
				  const struct binding *next)
{
	struct arena *arena = &checker->lang->arena;
	struct expr let = { EXPR_LET, .let.value = value };
	struct binding binding = { name, arena_copy(arena, &let, sizeof(let)), next };
	return arena_copy(arena, &binding, sizeof(binding));
}

struct expr *use_binding(struct checker *checker, const struct binding *binding, struct span span)
{
	const struct expr *value = binding->let->let.value;
	if (is_constant(value))
		return copy_at(checker, value, span);
	return new_expr(checker, (struct expr){ EXPR_BOUND, .type = value->type, span, .bound = binding->let });
}

static struct expr *close_let(struct checker *checker, struct expr *let, struct expr *body)
{
	if (!body || is_constant(let->let.value))
		return body;
	struct translation *translation = translation_of(body);
	if (translation) {
		translation->input = close_let(checker, let, translation->input);
		return translation->input ? body : NULL;
	}
	let->type = body->type;
	let->span = body->span;
	let->let.body = body;
	let->let.id = checker->clause ? checker->clause->let_count++ : 0;
	const struct expr *measured = new_expr(checker, *let);
	if (!measured)
		return NULL;
	let->depth = measured->depth;
	return let;
}

static struct expr *close_lets(struct checker *checker, const struct binding *bindings, struct expr *body)
{
	for (; bindings; bindings = bindings->next)
		body = close_let(checker, bindings->let, body);
	return body;
}

/* What an inline or a member of a translator is, and must yield. */
struct body {
	const struct syntax *syntax;
	const struct type *type;
	const char *name;
	const char *tag; /* For a value of another type. */
};

static struct expr *fit(struct checker *checker, const struct body *body, struct expr *value)
{
	struct translation *translation = value ? translation_of(value) : NULL;
	const struct type *type = body->type;
	if (translation && type_same(translation->translator->output, type->kind == TYPE_POINTER ? type->target : type))
		return new_translation(
			checker, value->span,
			(struct translation){ .translator = translation->translator, type, translation->input });

	value = as_value(checker, value);
	if (!value)
		return NULL;
	if (is_char_array(type) && is_stringlike(value->type) && !type_same(type, value->type))
		type = checker->lang->types.string;
	if (!is_assignable(type, value))
		return FAIL(checker->lang, body->syntax->span, body->tag,
			    "%s has the type %s, but its value has the type %s", body->name,
			    type_name(&checker->lang->types, body->type), type_text(checker, value));
	return convert(checker, value, type);
}

static struct expr *check_body(struct checker *checker, const struct body *body, const struct binding *bindings)
{
	const struct binding *outer = checker->bindings;
	checker->bindings = bindings;
	checker->expansions++;
	struct expr *value = fit(checker, body, check_raw(checker, body->syntax));
	checker->expansions--;
	checker->bindings = outer;
	return value;
}

/* Later errors about the value should point at its use, not at the definition. */
static struct expr *placed_at(struct expr *expr, struct span span)
{
	if (expr)
		expr->span = span;
	return expr;
}

static struct expr *inline_value(struct checker *checker, struct inline_definition *definition,
				 const struct binding *bindings)
{
	struct body body = { definition->body, definition->type, definition->name, "D_OP_INCOMPAT" };
	definition->is_expanding = true;
	struct expr *value = check_body(checker, &body, bindings);
	definition->is_expanding = false;
	if (value && !bindings && is_constant(value))
		definition->constant = copy_at(checker, value, value->span);
	return close_lets(checker, bindings, value);
}

struct expr *expand_inline(struct checker *checker, struct inline_definition *definition, struct span span,
			   const struct expr_list *arguments)
{
	if (definition->constant)
		return copy_at(checker, definition->constant, span);
	if (definition->is_expanding)
		return FAIL(checker->lang, span, "D_IDENT_UNDEF", "the inline %s is defined by itself",
			    definition->name);

	AUTO_VEC struct type_list types = { 0 };
	VEC_FOR (parameter, &definition->parameters)
		VEC_PUSH(&types, stored_type(checker->lang, parameter->type));
	if (!match_keys(checker, span, definition->name, &types, arguments))
		return NULL;
	const struct binding *bindings = NULL;
	for (size_t i = 0; i < types.count; i++) {
		struct expr *value = convert(checker, arguments->items[i], types.items[i]);
		if (!value)
			return NULL;
		bindings = bind(checker, definition->parameters.items[i].name, value, bindings);
	}
	return placed_at(inline_value(checker, definition, bindings), span);
}

/* Stands for any argument, when a definition is checked before its first use. */
static const struct binding *bind_unknown(struct checker *checker, const struct parameter *parameter,
					  const struct binding *next)
{
	struct expr value = { EXPR_ZERO, .type = parameter->type, parameter->span };
	return bind(checker, parameter->name, arena_copy(&checker->lang->arena, &value, sizeof(value)), next);
}

bool check_inline_definition(struct lang *lang, struct inline_definition *definition)
{
	struct checker checker = { lang };
	const struct binding *bindings = NULL;
	VEC_FOR (parameter, &definition->parameters)
		bindings = bind_unknown(&checker, parameter, bindings);
	return inline_value(&checker, definition, bindings);
}

static struct expr *member_value(struct checker *checker, const struct translator *translator,
				 const struct translator_member *definition, const struct binding *input,
				 const struct member **member)
{
	*member = type_find_member(translator->output, definition->name);
	if (!*member || !*(*member)->name)
		return no_member(checker, definition->span, "D_XLATE_MEMB", translator->output, definition->name);
	return check_body(checker,
			  &(struct body){ definition->value, (*member)->type, definition->name, "D_XLATE_INCOMPAT" },
			  input);
}

bool check_translator_definition(struct lang *lang, const struct translator *translator)
{
	struct checker checker = { lang };
	const struct binding *input = bind_unknown(&checker, &translator->input, NULL);
	const struct member *member;
	VEC_FOR (definition, &translator->members) {
		if (!member_value(&checker, translator, definition, input, &member))
			return false;
	}
	return true;
}

/* An input of the very type beats one that needs converting, and the program's translators beat the library's. */
static const struct translator *find_translator(struct lang *lang, const struct type *output, const struct expr *input)
{
	const struct translator *best = NULL;
	int best_score = 0;
	VEC_FOR (entry, &lang->translators) {
		const struct translator *translator = *entry;
		if (!type_same(translator->output, output) || !is_assignable(translator->input.type, input))
			continue;
		int score = 1 + 2 * type_same(translator->input.type, input->type) + !translator->is_from_library;
		if (score > best_score) {
			best = translator;
			best_score = score;
		}
	}
	return best;
}

struct expr *translate(struct checker *checker, struct span span, const struct type *type, struct expr *input)
{
	struct lang *lang = checker->lang;
	if (!input)
		return NULL;
	const struct type *output = type->kind == TYPE_POINTER ? type->target : type;
	struct error *unread = type_is_record(output) ? library_load_translators(lang, output) : NULL;
	const struct translator *translator = find_translator(lang, output, input);
	if (!translator) {
		report(lang, span, "D_XLATE_NONE", "cannot translate from \"%s\" to \"%s\"", type_text(checker, input),
		       type_name(&lang->types, type));
		if (unread)
			report_hint(lang, "a library's translator to that type has an error: %s", unread->message);
	}
	error_free(unread);
	if (!translator)
		return NULL;
	return new_translation(checker, span,
			       (struct translation){ .translator = translator,
						     type,
						     convert(checker, input, translator->input.type) });
}

struct expr *translation_deref(struct checker *checker, struct expr *translation, struct span span)
{
	struct translation pointer = *translation_of(translation);
	pointer.type = pointer.type->target;
	return new_translation(checker, span, pointer);
}

struct expr *translation_member(struct checker *checker, struct expr *translation, struct span span, const char *name)
{
	const struct translation *promise = translation_of(translation);
	const struct translator *translator = promise->translator;
	VEC_FOR (definition, &translator->members) {
		if (!text_equal(definition->name, name))
			continue;
		const struct binding *input = bind(checker, translator->input.name, promise->input, NULL);
		const struct member *member;
		return placed_at(
			close_lets(checker, input, member_value(checker, translator, definition, input, &member)),
			span);
	}
	if (!type_find_member(translator->output, name))
		return no_member(checker, span, "D_XLATE_NOCONV", promise->type->target ?: promise->type, name);
	return FAIL(checker->lang, span, "D_XLATE_NOCONV", "the translator gives no value to the member %s", name);
}

struct expr *translation_build(struct checker *checker, struct expr *translation)
{
	const struct translation *promise = translation_of(translation);
	const struct translator *translator = promise->translator;
	const struct binding *input = bind(checker, translator->input.name, promise->input, NULL);
	struct expr whole = { EXPR_STRUCT, .type = promise->type, translation->span };
	if (++checker->depth > 2 * NESTING_MAX)
		return FAIL(checker->lang, whole.span, "D_NESTING", "translators are nested too deeply");
	VEC_FOR (definition, &translator->members) {
		struct field field;
		field.value = as_value(checker, member_value(checker, translator, definition, input, &field.member));
		if (!field.value)
			return NULL;
		if (!translation_of(field.value)) /* A translated pointer has no address, and is left null. */
			ARENA_PUSH(&checker->lang->arena, &whole.fields, field);
	}
	checker->depth--;
	return close_lets(checker, input, new_expr(checker, whole));
}
