/* Provider definitions: the probes that a program offers, and the types of their arguments. */
#include <ctype.h>

#include "d/lang/checker.h"
#include "d/lang/parser.h"

#define PROVIDER_NAME_MAX 63
#define PROBE_ARGUMENTS_MAX 255

static bool parse_probe_arguments(struct parser *parser, struct parameter_list *out)
{
	if (!expect(parser, "(") || !parse_parameters(parser, false, out))
		return false;
	return out->count <= PROBE_ARGUMENTS_MAX || FAIL(parser->lang, parser->previous, "D_PROV_PRARGLEN",
							 "a probe can have at most %d arguments", PROBE_ARGUMENTS_MAX);
}

/* Returns the count if there is none. */
static size_t index_of(const struct parameter_list *list, const char *name)
{
	size_t i = 0;
	while (i < list->count && !(list->items[i].name && text_equal(list->items[i].name, name)))
		i++;
	return i;
}

/* As in C, a parameter that is written as an array is a pointer. */
static const struct type *passed_type(struct lang *lang, const struct type *type)
{
	return type->kind == TYPE_ARRAY ? type_pointer(&lang->types, type->target, 8, false) : type;
}

static bool add_native(struct lang *lang, const struct parameter_list *native, struct probe_definition *probe)
{
	VEC_FOR (parameter, native) {
		if (parameter->name && index_of(native, parameter->name) != probe->native.count)
			return FAIL(lang, parameter->span, "D_DECL_PROTO_FORM", "two arguments are called %s",
				    parameter->name);
		ARENA_PUSH(&lang->arena, &probe->native, passed_type(lang, parameter->type));
		ARENA_PUSH(&lang->arena, &probe->native_spellings, parameter->spelling);
	}
	return true;
}

/* A translated argument names the native one that it comes from. */
static bool add_translated(struct lang *lang, const struct parameter_list *native,
			   const struct parameter_list *translated, struct probe_definition *probe)
{
	VEC_FOR (parameter, translated) {
		size_t index = probe->mapping.count;
		if (translated != native) {
			if (!parameter->name)
				return FAIL(lang, parameter->span, "D_DECL_PROTO_NAME",
					    "a translated argument needs a name");
			index = index_of(native, parameter->name);
			if (index == native->count)
				return FAIL(lang, parameter->span, "D_DECL_PROTO_FORM",
					    "no native argument is called %s", parameter->name);
		}
		ARENA_PUSH(&lang->arena, &probe->translated, passed_type(lang, parameter->type));
		ARENA_PUSH(&lang->arena, &probe->mapping, index);
	}
	return true;
}

/* probe: "probe" NAME "(" parameters (":" "(" parameters)? ";" */
static bool parse_probe(struct parser *parser, struct provider_definition *provider, struct table *names)
{
	struct lang *lang = parser->lang;
	struct probe_definition probe = { expect(parser, "probe") ? expect_word(parser) : NULL };
	probe.span = parser->previous;
	if (!probe.name)
		return false;
	if (strchr(probe.name, '`'))
		return FAIL(lang, probe.span, "D_PROV_BADNAME", "a probe's name cannot hold a backquote");
	if (table_get(names, probe.name))
		return FAIL(lang, probe.span, "D_PROV_PRDUP", "probe redeclared: %s:%s", provider->name, probe.name);
	table_put(names, probe.name, provider);

	struct parameter_list native = { 0 }, translated = { 0 };
	if (!parse_probe_arguments(parser, &native))
		return false;
	bool has_translation = consume(parser, ":");
	if ((has_translation && !parse_probe_arguments(parser, &translated)) || !expect(parser, ";") ||
	    !add_native(lang, &native, &probe) ||
	    !add_translated(lang, &native, has_translation ? &translated : &native, &probe))
		return false;
	ARENA_PUSH(&lang->arena, &provider->probes, probe);
	return true;
}

static bool declare_provider(struct lang *lang, const struct provider_definition *provider)
{
	size_t length = strlen(provider->name);
	if (strchr(provider->name, '`') || length > PROVIDER_NAME_MAX)
		return FAIL(lang, provider->span, "D_PROV_BADNAME",
			    "a provider's name has at most %d characters, and no backquote", PROVIDER_NAME_MAX);
	if (isdigit((unsigned char)provider->name[length - 1]))
		return FAIL(lang, provider->span, "D_PROV_BADNAME",
			    "a provider's name cannot end in a digit, since a process id follows it");
	AUTO_FREE char *key = xasprintf("provider %s", provider->name);
	if (scope_find_clash(lang, provider->span, key))
		return FAIL(lang, provider->span, "D_PROV_INCOMPAT", "provider redeclared: %s", provider->name);
	return scope_add(lang, provider->span, key, (struct symbol){ SYMBOL_PROVIDER, .provider = provider });
}

/* provider: "provider" NAME "{" probe* "}" ";" */
bool parse_provider(struct parser *parser)
{
	struct lang *lang = parser->lang;
	struct provider_definition *provider = ARENA_NEW(&lang->arena, struct provider_definition);
	provider->name = expect_word(parser);
	provider->span = parser->previous;
	if (!provider->name || !declare_provider(lang, provider) || !expect(parser, "{"))
		return false;
	AUTO(table_deinit) struct table names = { 0 };
	while (!consume(parser, "}")) {
		if (!parse_probe(parser, provider, &names))
			return false;
	}
	if (source_is_program(provider->span.source))
		ARENA_PUSH(&lang->arena, &lang->program.providers, provider);
	return expect(parser, ";");
}
