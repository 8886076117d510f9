/* Structs, unions and enums. */
#include "d/lang/checker.h"
#include "d/lang/parser.h"

/* One definition, between its braces. */
struct body {
	struct parser *parser;
	struct type *type;
	struct table names;
};

static void body_deinit(struct body *body)
{
	table_deinit(&body->names);
}

static bool claim_name(struct body *body, struct span span, const char *name)
{
	if (table_get(&body->names, name))
		return FAIL(body->parser->lang, span, "D_UNKNOWN", "%s has two members called %s", body->type->name,
			    name);
	table_put(&body->names, name, body);
	return true;
}

bool require_unscoped(struct lang *lang, struct span span, const char *name)
{
	return !strchr(name, '`') ||
	       FAIL(lang, span, "D_DECL_SCOPE", "a declared name cannot hold a backquote: %s", name);
}

bool require_object_type(struct lang *lang, const struct declarator *declarator)
{
	const struct type *type = declarator->type;
	if (type_is_complete(type))
		return true;
	const char *name = declarator->name ?: "a member";
	if (!type_is_record(type))
		return FAIL(lang, declarator->span, "D_DECL_VOIDOBJ", "%s cannot have the type %s", name,
			    type_name(&lang->types, type));
	report(lang, declarator->span, "D_DECL_INCOMPLETE", "%s has the incomplete type %s", name,
	       type->original->name);
	scope_suggest(lang, type->original->name);
	report_missing_btf(lang);
	return false;
}

/* After the colon. */
static bool parse_bit_width(struct parser *parser, struct declared_member *member)
{
	struct lang *lang = parser->lang;
	const struct expr *width = parse_constant(parser);
	if (!width)
		return false;
	if (!is_positive_constant(width) && !(is_null_constant(width) && !*member->name))
		return FAIL(lang, width->span, "D_DECL_BFCONST", "a bit-field's width must be a positive constant");
	if (!type_is_integer(member->type))
		return FAIL(lang, width->span, "D_DECL_BFTYPE", "a bit-field must have an integer type");
	if (width->integer > MIN(8 * type_size(member->type), 64))
		return FAIL(lang, width->span, "D_DECL_BFSIZE", "the bit-field is too wide for %s",
			    type_name(&lang->types, member->type));
	member->is_bit_field = true;
	member->bit_width = width->integer;
	return true;
}

static uint32_t record_depth(const struct type *type)
{
	while (type->kind == TYPE_ARRAY)
		type = type->target;
	return type_is_record(type) ? type->tagged->depth : 0;
}

/* member: declarator (":" constant)? */
static bool parse_member(struct body *body, const struct specifiers *specifiers)
{
	struct parser *parser = body->parser;
	struct lang *lang = parser->lang;
	struct tagged *tagged = body->type->tagged;
	struct declarator declarator;
	if (!parse_declarator(parser, specifiers, &declarator))
		return false;
	if (declarator.keys.count)
		return FAIL(lang, declarator.span, "D_DECL_DYNOBJ", "a member cannot be an associative array");
	if (!require_object_type(lang, &declarator))
		return false;

	struct declared_member member = { declarator.name ?: "", declarator.type };
	if (consume(parser, ":") && !parse_bit_width(parser, &member))
		return false;
	if (declarator.name) {
		if (!require_unscoped(lang, declarator.span, member.name) ||
		    !claim_name(body, declarator.span, member.name))
			return false;
	} else if (!member.is_bit_field &&
		   (!type_is_record(member.type) || member.type->tagged->tag || member.type->aliased)) {
		return true; /* As in C, it declares at most a type. */
	}
	tagged->depth = MAX(tagged->depth, record_depth(member.type) + 1);
	if (tagged->depth > NESTING_MAX)
		return too_deep(lang, declarator.span);
	ARENA_PUSH(&lang->arena, &tagged->declared, member);
	return true;
}

/* members: (specifiers member ("," member)* ";")* "}" */
static bool parse_members(struct body *body)
{
	struct parser *parser = body->parser;
	while (!consume(parser, "}")) {
		struct specifiers specifiers;
		if (consume(parser, ";"))
			continue;
		if (!parse_specifiers(parser, &specifiers))
			return false;
		if (specifiers.storage)
			return FAIL(parser->lang, specifiers.span, "D_DECL_BADCLASS",
				    "a member cannot have a storage class");
		do {
			if (!parse_member(body, &specifiers))
				return false;
		} while (consume(parser, ","));
		if (!expect(parser, ";"))
			return false;
	}
	struct tagged *tagged = body->type->tagged;
	tagged->is_packed |= peek(parser)->follows_packed;
	type_define(tagged);
	return tagged->size <= OBJECT_SIZE_MAX ||
	       FAIL(parser->lang, parser->previous, "D_DECL_ARRBIG", "%s is larger than 4 GB", body->type->name);
}

/* enumerator: NAME ("=" constant)? */
static bool parse_enumerator(struct body *body, int64_t *value)
{
	struct parser *parser = body->parser;
	struct lang *lang = parser->lang;
	const char *name = expect_word(parser);
	struct span span = parser->previous;
	if (!name || !require_unscoped(lang, span, name))
		return false;
	bool is_mask = false;
	if (consume(parser, "=")) {
		const struct expr *constant = parse_constant(parser);
		if (!constant)
			return false;
		if (!is_integer_constant(constant))
			return FAIL(lang, constant->span, "D_DECL_ENCONST",
				    "the value of %s must be an integer constant", name);
		*value = constant->integer;
		is_mask = !constant->type->is_signed && constant->integer <= UINT32_MAX;
	}
	if (*value != (int32_t)*value && !is_mask)
		return FAIL(lang, span, "D_DECL_ENOFLOW", "the value of %s does not fit an int", name);
	if (!claim_name(body, span, name))
		return false;
	const struct symbol *earlier = scope_find_clash(lang, span, name);
	if (earlier)
		return report_clash(lang, span, name, earlier);

	const struct type *type = *value > INT32_MAX ? lang->types.integers[RANK_INT][false] : body->type;
	ARENA_PUSH(&lang->arena, &body->type->tagged->enumerators, { name, (int32_t)*value });
	scope_add(lang, span, name, (struct symbol){ SYMBOL_CONSTANT, type, .value = *value });
	return true;
}

/* enumerators: enumerator ("," enumerator)* ","? "}" */
static bool parse_enumerators(struct body *body)
{
	int64_t value = 0;
	do {
		if (!parse_enumerator(body, &value))
			return false;
		value++;
	} while (consume(body->parser, ",") && !looking_at(body->parser, "}"));
	body->type->tagged->state = TAGGED_DEFINED;
	return expect(body->parser, "}");
}

static const struct type *refer(struct lang *lang, struct span span, struct type *fresh)
{
	const char *scope_end = strrchr(fresh->tagged->tag, '`');
	bool is_kernel = is_kernel_name(fresh->tagged->tag);
	if (scope_end)
		fresh = type_tagged(&lang->types, fresh->kind, scope_end + 1);
	const struct symbol *symbol = is_kernel ? NULL : scope_find(lang, span, fresh->name);
	if (symbol)
		return symbol->type;
	const struct type *type =
		type_is_integer(fresh) ? kernel_enum(&lang->types, fresh->tagged->tag) ?: fresh : fresh;
	if (!is_kernel)
		scope_add(lang, span, fresh->name, (struct symbol){ SYMBOL_TYPE, type });
	return type;
}

/* A definition completes an earlier mention, unless that has come to mean the kernel's type. */
static struct type *begin_definition(struct lang *lang, struct span span, struct type *fresh)
{
	if (!fresh->tagged->tag)
		return fresh;
	if (!require_unscoped(lang, span, fresh->tagged->tag))
		return NULL;
	const struct symbol *earlier = scope_find_clash(lang, span, fresh->name);
	enum tagged_state state = earlier ? earlier->type->tagged->state : TAGGED_KERNEL;
	if (state == TAGGED_DEFINING || state == TAGGED_DEFINED)
		return FAIL(lang, span, "D_DECL_TYPERED", "type redeclared: %s", fresh->name);
	if (earlier && state != TAGGED_KERNEL)
		return (struct type *)earlier->type;
	scope_add(lang, span, fresh->name, (struct symbol){ SYMBOL_TYPE, fresh });
	return fresh;
}

/* tagged: ("struct" | "union" | "enum") (NAME | NAME? "{" (members | enumerators)) */
const struct type *parse_tagged(struct parser *parser)
{
	struct lang *lang = parser->lang;
	enum type_kind kind = looking_at(parser, "struct")  ? TYPE_STRUCT
			      : looking_at(parser, "union") ? TYPE_UNION
							    : TYPE_INTEGER;
	struct span span = advance(parser).span;
	bool is_packed = peek(parser)->follows_packed;
	const char *tag = peek(parser)->kind == TOKEN_NAME ? advance(parser).text : NULL;
	span = span_join(span, parser->previous);

	struct type *fresh = type_tagged(&lang->types, kind, tag);
	if (!consume(parser, "{"))
		return tag ? refer(lang, span, fresh) : syntax_error(parser, "a name or '{'");

	AUTO(body_deinit) struct body body = { parser, begin_definition(lang, span, fresh) };
	if (!body.type)
		return NULL;
	body.type->tagged->state = TAGGED_DEFINING;
	body.type->tagged->is_packed = is_packed;
	bool ok = enter(parser) && (kind == TYPE_INTEGER ? parse_enumerators(&body) : parse_members(&body));
	leave(parser);
	return ok ? body.type : NULL;
}
