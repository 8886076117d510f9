/*
 * Declarators: the pointers, arrays and functions around a name. They read inside out, so the steps are first listed
 * from the name outwards, and then applied to the basic type in reverse.
 */
#include "d/lang/checker.h"
#include "d/lang/parser.h"

struct step {
	enum type_kind kind;
	struct span span;
	uint64_t count;
	struct parameter_list keys; /* If there are any, the array is associative. */
};

struct steps VEC_OF(struct step);

static size_t parse_stars(struct parser *parser)
{
	size_t count = 0;
	while (consume(parser, "*")) {
		count++;
		while (peek(parser)->kind == TOKEN_NAME && is_qualifier(peek(parser)->text))
			advance(parser);
	}
	return count;
}

static const struct type *pointer_to(struct lang *lang, const struct type *type, const struct specifiers *specifiers)
{
	uint32_t size = source_is_ilp32(lang, specifiers->span.source) ? 4 : 8;
	return type_pointer(&lang->types, type, size, specifiers->is_userland);
}

const struct type *held_type(struct lang *lang, const struct type *type)
{
	bool is_narrow = type->kind == TYPE_POINTER && type->size < 8;
	return is_narrow ? type_pointer(&lang->types, type->target, 8, type->is_userland) : type;
}

const struct type *parse_pointers(struct parser *parser, const struct specifiers *specifiers)
{
	const struct type *type = specifiers->type;
	for (size_t count = parse_stars(parser); count; count--)
		type = pointer_to(parser->lang, type, specifiers);
	return type;
}

/* The text of a parameter without its name, with white space evened out. */
static const char *spell(struct lang *lang, struct span whole, const struct declarator *declarator)
{
	AUTO_BUF struct buf text = { 0 };
	const char *at = whole.source->text + whole.offset, *end = at + whole.length;
	const char *name = declarator->name ? whole.source->text + declarator->span.offset : end;
	for (bool has_gap = false; at < end;) {
		const char *next = at == name ? at + declarator->span.length : skip_blanks(at);
		if (next != at) {
			has_gap = true;
			at = next;
			continue;
		}
		if (has_gap && text.size)
			buf_putc(&text, ' ');
		has_gap = false;
		buf_putc(&text, *at++);
	}
	return arena_strdup(&lang->arena, buf_text(&text));
}

/* parameter: specifiers declarator */
bool parse_parameter(struct parser *parser, struct parameter *out)
{
	struct lang *lang = parser->lang;
	struct specifiers specifiers;
	struct declarator declarator;
	if (!parse_specifiers(parser, &specifiers) || !parse_declarator(parser, &specifiers, &declarator))
		return false;
	struct span span = span_join(specifiers.span, parser->previous);
	if (specifiers.storage && specifiers.storage != STORAGE_REGISTER)
		return FAIL(lang, span, "D_DECL_PARMCLASS", "a parameter cannot have this storage class");
	if (declarator.keys.count)
		return FAIL(lang, span, "D_DECL_PROTO_TYPE", "a parameter cannot be an associative array");
	*out = (struct parameter){ declarator.name, held_type(lang, declarator.type), .span = span };
	out->spelling =
		lang->host->definitions_only ? spell(lang, span, &declarator) : type_name(&lang->types, out->type);
	return true;
}

/* parameters: (parameter ("," parameter)* ("," "...")? | "...") CLOSER */
static bool parse_list(struct parser *parser, const char *closer, bool may_be_variadic, struct parameter_list *out)
{
	do {
		if (consume(parser, "...")) {
			if (!may_be_variadic)
				return FAIL(parser->lang, parser->previous, "D_DECL_PROTO_VARARGS",
					    "this list cannot have a variable length");
			break;
		}
		struct parameter parameter;
		bool ok = enter(parser) && parse_parameter(parser, &parameter);
		leave(parser);
		if (!ok)
			return false;
		ARENA_PUSH(&parser->lang->arena, out, parameter);
	} while (consume(parser, ","));
	return expect(parser, closer);
}

bool parse_parameters(struct parser *parser, bool may_be_variadic, struct parameter_list *out)
{
	if (consume(parser, ")"))
		return true;
	if (!parse_list(parser, ")", may_be_variadic, out))
		return false;
	VEC_FOR (parameter, out) {
		if (parameter->type->kind != TYPE_VOID)
			continue;
		if (parameter->name)
			return FAIL(parser->lang, parameter->span, "D_DECL_PROTO_NAME",
				    "a void parameter cannot have a name");
		if (out->count > 1)
			return FAIL(parser->lang, parameter->span, "D_DECL_PROTO_VOID",
				    "void must be the only parameter");
		out->count = 0;
	}
	return true;
}

/* After the bracket: "]" | constant "]" | parameters */
static bool parse_dimension(struct parser *parser, struct step *step)
{
	struct lang *lang = parser->lang;
	while (peek(parser)->kind == TOKEN_NAME && strstr(peek(parser)->text, "restrict") &&
	       is_qualifier(peek(parser)->text))
		advance(parser);
	if (consume(parser, "]"))
		return true;
	if (looking_at(parser, "...") || at_type(parser)) {
		if (!parse_list(parser, "]", false, &step->keys))
			return false;
		VEC_FOR (key, &step->keys) {
			if (!type_is_complete(key->type))
				return FAIL(lang, key->span, "D_DECL_PROTO_TYPE", "a key cannot have the type %s",
					    key->spelling);
		}
		return true;
	}
	const struct expr *count = parse_constant(parser);
	if (!count)
		return false;
	/* A length of 0 is how older C headers end a struct of variable size. */
	if (!is_positive_constant(count) && !(is_null_constant(count) && lang->host->options.cpp))
		return FAIL(lang, count->span, "D_DECL_ARRSUB",
			    "an array needs a positive constant length, or the types of its keys");
	step->count = count->integer;
	return expect(parser, "]");
}

/* suffixes: ("[" dimension | "(" parameters)* */
static bool parse_suffixes(struct parser *parser, bool is_after_parenthesis, struct steps *steps)
{
	for (;; is_after_parenthesis = false) {
		struct step step = { TYPE_FUNCTION, peek(parser)->span };
		if (is_after_parenthesis || consume(parser, "(")) {
			if (!parse_parameters(parser, true, &(struct parameter_list){ 0 }))
				return false;
		} else if (consume(parser, "[")) {
			step.kind = TYPE_ARRAY;
			if (!parse_dimension(parser, &step))
				return false;
		} else {
			return true;
		}
		VEC_PUSH(steps, step);
	}
}

static bool is_declarable(const struct token *token)
{
	return token->kind == TOKEN_NAME && (!is_reserved(token->text) || text_equal(token->text, "string") ||
					     text_equal(token->text, "self") || text_equal(token->text, "this"));
}

/* declarator: "*"* (NAME | "(" declarator ")")? suffixes */
static bool parse_steps(struct parser *parser, struct declarator *out, struct steps *steps)
{
	size_t stars = parse_stars(parser);
	if (stars > NESTING_MAX)
		return too_deep(parser->lang, parser->previous);
	out->span = peek(parser)->span;
	bool is_function = false;
	if (is_declarable(peek(parser))) {
		out->name = advance(parser).text;
	} else if (consume(parser, "(")) {
		is_function = looking_at(parser, ")") || looking_at(parser, "...") || at_type(parser);
		bool ok = enter(parser) && (is_function || (parse_steps(parser, out, steps) && expect(parser, ")")));
		leave(parser);
		if (!ok)
			return false;
	}
	if (!parse_suffixes(parser, is_function, steps))
		return false;
	while (stars--)
		VEC_PUSH(steps, { TYPE_POINTER });
	return steps->count <= NESTING_MAX || too_deep(parser->lang, parser->previous);
}

static const struct type *array_of(struct lang *lang, const struct declarator *element, const struct step *step)
{
	if (!require_object_type(lang, element))
		return NULL;
	if (step->count > OBJECT_SIZE_MAX / MAX(type_size(element->type), 1))
		return FAIL(lang, step->span, "D_DECL_ARRBIG", "the array is larger than 4 GB");
	size_t depth = 0;
	for (const struct type *type = element->type; type->kind == TYPE_ARRAY; type = type->target) {
		if (++depth == NESTING_MAX)
			return too_deep(lang, step->span);
	}
	return type_array(&lang->types, element->type, step->count);
}

bool parse_declarator(struct parser *parser, const struct specifiers *specifiers, struct declarator *out)
{
	struct lang *lang = parser->lang;
	AUTO_VEC struct steps steps = { 0 };
	*out = (struct declarator){ .type = specifiers->type };
	if (!parse_steps(parser, out, &steps))
		return false;
	for (size_t i = steps.count; out->type && i-- > 0;) {
		const struct step *step = &steps.items[i];
		if (step->keys.count && i > 0)
			return FAIL(lang, step->span, "D_DECL_DYNOBJ",
				    "an associative array cannot be part of another type");
		if (step->keys.count)
			out->keys = step->keys;
		else if (step->kind == TYPE_POINTER)
			out->type = pointer_to(lang, out->type, specifiers);
		else if (step->kind == TYPE_FUNCTION)
			out->type = type_function(&lang->types, out->type);
		else
			out->type = array_of(lang, out, step);
	}
	return out->type;
}

/* type-name: specifiers declarator, without a name */
const struct type *parse_type_name(struct parser *parser)
{
	struct specifiers specifiers;
	struct declarator declarator;
	if (!parse_specifiers(parser, &specifiers) || !parse_declarator(parser, &specifiers, &declarator))
		return NULL;
	if (declarator.name)
		return FAIL(parser->lang, declarator.span, "D_SYNTAX", "syntax error near \"%s\"", declarator.name);
	if (specifiers.storage || declarator.keys.count)
		return FAIL(parser->lang, span_join(specifiers.span, parser->previous), "D_SYNTAX",
			    "this is a declaration, but only a type can stand here");
	return declarator.type;
}
