/* Declarations at the top level: types, variables, inlines and translators. */
#include "d/lang/checker.h"
#include "d/lang/parser.h"

bool report_clash(struct lang *lang, struct span span, const char *name, const struct symbol *earlier)
{
	return FAIL(lang, span, "D_DECL_IDRED", "identifier redeclared: %s is already the name of %s %s", name,
		    strchr("aeiou", *symbol_kind_name(earlier)) ? "an" : "a", symbol_kind_name(earlier));
}

static bool declare_typedef(struct lang *lang, const struct declarator *declarator)
{
	const struct symbol *earlier = scope_find_clash(lang, declarator->span, declarator->name);
	if (declarator->keys.count)
		return FAIL(lang, declarator->span, "D_DECL_DYNOBJ", "a typedef cannot be an associative array");
	if (earlier && (earlier->kind != SYMBOL_TYPE || !type_same(earlier->type, declarator->type)))
		return report_clash(lang, declarator->span, declarator->name, earlier);
	const struct type *alias = type_alias(&lang->types, declarator->name, declarator->type);
	scope_add(lang, declarator->span, declarator->name, (struct symbol){ SYMBOL_TYPE, alias });
	return true;
}

/* It gives a kernel symbol its type. */
static bool declare_extern(struct lang *lang, const struct declarator *declarator)
{
	AUTO_FREE char *name = xasprintf("`%s", declarator->name);
	const struct symbol *earlier = scope_find_clash(lang, declarator->span, name);
	if (earlier && !type_same(earlier->type, declarator->type))
		return report_clash(lang, declarator->span, declarator->name, earlier);
	scope_add(lang, declarator->span, name, (struct symbol){ SYMBOL_EXTERN, declarator->type });
	return true;
}

static bool is_same_variable(const struct symbol *earlier, const struct type *type, const struct type_list *keys)
{
	if (earlier->kind != SYMBOL_VARIABLE || !type_same(earlier->variable->type, type) ||
	    earlier->variable->keys.count != keys->count)
		return false;
	for (size_t i = 0; i < keys->count; i++) {
		const struct type *key = earlier->variable->keys.items[i];
		if (type_is_integer(key) ? !type_is_integer(keys->items[i]) : !type_same(key, keys->items[i]))
			return false;
	}
	return true;
}

static bool declare_variable(struct lang *lang, enum storage_class storage, const struct declarator *declarator)
{
	struct span span = declarator->span;
	const char *prefix = storage == STORAGE_SELF ? "self->" : storage == STORAGE_THIS ? "this->" : "";
	const char *name = arena_printf(&lang->arena, "%s%s", prefix, declarator->name);
	const struct type *type = held_type(lang, declarator->type);
	if (type->kind == TYPE_ARRAY && type->count == 0)
		return FAIL(lang, span, "D_DECL_ARRNULL", "the array %s needs a length, or the types of its keys",
			    name);
	if (storage == STORAGE_THIS && declarator->keys.count)
		return FAIL(lang, span, "D_DECL_LOCASSC", "a clause-local variable cannot be an associative array");
	if (!require_object_type(lang, declarator))
		return false;
	if (type_size(type) == 0)
		return FAIL(lang, span, "D_DECL_INCOMPLETE", "%s has no size", name);

	AUTO_VEC struct type_list keys = { 0 };
	VEC_FOR (key, &declarator->keys)
		VEC_PUSH(&keys, stored_type(lang, key->type));
	const struct symbol *earlier = scope_find_clash(lang, span, name);
	if (earlier && !symbol_is_function(earlier))
		return is_same_variable(earlier, type, &keys) || report_clash(lang, span, name, earlier);
	return scope_add_variable(lang, span, name, type, &keys);
}

static bool declare(struct lang *lang, const struct specifiers *specifiers, const struct declarator *declarator)
{
	enum storage_class storage = specifiers->storage;
	if (!require_unscoped(lang, declarator->span, declarator->name))
		return false;
	if (storage == STORAGE_TYPEDEF)
		return declare_typedef(lang, declarator);
	bool is_function = declarator->type->kind == TYPE_FUNCTION && !declarator->keys.count;
	if (storage == STORAGE_EXTERN || (is_function && (!storage || storage == STORAGE_STATIC)))
		return declare_extern(lang, declarator);
	if (storage >= STORAGE_STATIC)
		return FAIL(lang, specifiers->span, "D_DECL_BADCLASS", "D has no use for this storage class");
	return declare_variable(lang, storage, declarator);
}

static bool parse_named_declarator(struct parser *parser, const struct specifiers *specifiers, struct declarator *out)
{
	return parse_declarator(parser, specifiers, out) && (out->name || syntax_error(parser, "a name"));
}

/* specifiers (declarator ("," declarator)*)? ";" */
static bool parse_c_declaration(struct parser *parser)
{
	struct specifiers specifiers;
	if (!parse_specifiers(parser, &specifiers))
		return false;
	if (consume(parser, ";"))
		return specifiers.type->tagged ||
		       FAIL(parser->lang, specifiers.span, "D_DECL_USELESS", "the declaration declares nothing");
	do {
		struct declarator declarator;
		if (!parse_named_declarator(parser, &specifiers, &declarator))
			return false;
		if (declarator.type->kind == TYPE_FUNCTION && parser->lang->host->options.cpp &&
		    looking_at(parser, "{")) {
			/* An inline function in a C header. */
			parser->lexer.at = skip_group(parser->lexer.source->text + advance(parser).span.offset);
			return true;
		}
		if (looking_at(parser, "=")) {
			syntax_error(parser, "';'");
			report_hint(parser->lang,
				    "a declaration cannot give a value: assign it in BEGIN, or use an inline");
			return false;
		}
		if (!declare(parser->lang, &specifiers, &declarator))
			return false;
	} while (consume(parser, ","));
	return expect(parser, ";");
}

static void note_value_name(struct lang *lang, const char *name)
{
	if (name)
		table_put(&lang->value_names, name, lang);
}

static bool check_inline_head(struct lang *lang, const struct specifiers *specifiers,
			      const struct declarator *declarator)
{
	const struct symbol *earlier = scope_find_clash(lang, declarator->span, declarator->name);
	if (specifiers->storage)
		return FAIL(lang, specifiers->span, "D_DECL_BADCLASS", "an inline cannot have a storage class");
	if (earlier)
		return report_clash(lang, declarator->span, declarator->name, earlier);
	if (declarator->type->kind == TYPE_ARRAY)
		return FAIL(lang, declarator->span, "D_DECL_ARRNULL", "an inline array needs the types of its keys");
	return require_unscoped(lang, declarator->span, declarator->name) && require_object_type(lang, declarator);
}

/* "inline" specifiers declarator "=" assignment ";" */
static bool parse_inline(struct parser *parser)
{
	struct lang *lang = parser->lang;
	struct specifiers specifiers;
	struct declarator declarator;
	if (!parse_specifiers(parser, &specifiers) || !parse_named_declarator(parser, &specifiers, &declarator) ||
	    !expect(parser, "=") || !check_inline_head(lang, &specifiers, &declarator))
		return false;
	VEC_FOR (key, &declarator.keys)
		note_value_name(lang, key->name);

	struct inline_definition *definition = ARENA_NEW(&lang->arena, struct inline_definition);
	*definition = (struct inline_definition){ declarator.name, held_type(lang, declarator.type), declarator.keys,
						  parse_assignment(parser) };
	if (!definition->body || !expect(parser, ";"))
		return false;
	if (source_is_program(declarator.span.source) && !check_inline_definition(lang, definition))
		return false;
	return scope_add(lang, declarator.span, declarator.name,
			 (struct symbol){ SYMBOL_INLINE, .definition = definition });
}

/* "{" (NAME "=" assignment ";")* "}" ";" */
static bool parse_translator_members(struct parser *parser, struct translator *translator)
{
	if (!expect(parser, "{"))
		return false;
	while (!consume(parser, "}")) {
		struct translator_member member = { expect_word(parser) };
		member.span = parser->previous;
		if (!member.name || !expect(parser, "=") || !(member.value = parse_assignment(parser)) ||
		    !expect(parser, ";"))
			return false;
		ARENA_PUSH(&parser->lang->arena, &translator->members, member);
	}
	return expect(parser, ";");
}

static bool check_translator_head(struct lang *lang, struct span span, const struct translator *translator)
{
	const char *output = type_name(&lang->types, translator->output);
	if (!type_is_record(translator->output) || !type_is_complete(translator->output))
		return FAIL(lang, span, "D_XLATE_SOU", "a translator must yield a complete struct or union, not %s",
			    output);
	VEC_FOR (other, &lang->translators) {
		if ((*other)->is_from_library == translator->is_from_library &&
		    type_same((*other)->output, translator->output) &&
		    type_same((*other)->input.type, translator->input.type))
			return FAIL(lang, span, "D_XLATE_REDECL", "there is already a translator from %s to %s",
				    translator->input.spelling, output);
	}
	return true;
}

/* "translator" type-name "<" parameter ">" members */
static bool parse_translator(struct parser *parser)
{
	struct lang *lang = parser->lang;
	struct span span = parser->previous;
	struct specifiers specifiers;
	struct translator *translator = ARENA_NEW(&lang->arena, struct translator);
	translator->is_from_library = !source_is_program(span.source);
	if (!parse_specifiers(parser, &specifiers))
		return false;
	translator->output = parse_pointers(parser, &specifiers);
	if (!expect(parser, "<") || !parse_parameter(parser, &translator->input))
		return false;
	if (!translator->input.name)
		return syntax_error(parser, "a name");
	note_value_name(lang, translator->input.name);
	if (!expect(parser, ">") || !parse_translator_members(parser, translator) ||
	    !check_translator_head(lang, span_join(span, specifiers.span), translator))
		return false;
	if (!translator->is_from_library && !check_translator_definition(lang, translator))
		return false;
	ARENA_PUSH(&lang->arena, &lang->translators, translator);
	return true;
}

/* declaration: inline | translator | provider | c-declaration */
bool parse_declaration(struct parser *parser)
{
	if (consume(parser, "inline"))
		return parse_inline(parser);
	if (consume(parser, "translator"))
		return parse_translator(parser);
	if (consume(parser, "provider"))
		return parse_provider(parser);
	return parse_c_declaration(parser);
}
