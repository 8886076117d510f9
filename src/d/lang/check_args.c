/* args[n]: a probe's argument with its type, which a provider definition gives, or else the host. */
#include <errno.h>

#include "d/lang/checker.h"
#include "d/lang/parser.h"

struct argument {
	uint32_t index;
	const struct type *native, *translated;
};

/* In a description, a provider's name is followed by a process id, and a probe's `__` is written `-`. */
static const struct probe_definition *find_definition(struct lang *lang, const struct probe_description *description)
{
	size_t length = strlen(description->provider);
	while (length && strchr("0123456789*", description->provider[length - 1]))
		length--;
	if (!length || !description->provider[length])
		return NULL;
	AUTO_BUF struct buf key = { 0 };
	buf_puts(&key, "provider ");
	for (size_t i = 0; i < length; i++)
		buf_add(&key, description->provider[i] == '-' ? "__" : description->provider + i,
			1 + (description->provider[i] == '-'));
	const struct symbol *symbol = scope_find(lang, description->span, key.data);
	if (!symbol)
		return NULL;

	VEC_FOR (probe, &symbol->provider->probes) {
		const char *defined = probe->name, *given = description->name;
		while (*given && (*given == '-' ? text_starts_with(defined, "__") : *defined == *given))
			defined += 1 + (*given++ == '-');
		if (!*given && !*defined)
			return probe;
	}
	return NULL;
}

/* Returns false unless definitions cover every probe of the clause, and agree. */
static bool from_definitions(struct checker *checker, uint32_t n, struct argument *out)
{
	*out = (struct argument){ 0 };
	VEC_FOR (description, &checker->clause->descriptions) {
		const struct probe_definition *probe = find_definition(checker->lang, description);
		if (!probe || n >= probe->translated.count)
			return false;
		uint32_t index = probe->mapping.items[n];
		struct argument argument = { index, probe->native.items[index], probe->translated.items[n] };
		if (out->native && (out->index != index || !type_same(out->native, argument.native) ||
				    !type_same(out->translated, argument.translated)))
			return false;
		*out = argument;
	}
	return out->native;
}

static bool from_host(struct checker *checker, struct span span, uint32_t n, struct argument *out)
{
	struct lang *lang = checker->lang;
	struct probe_argument argument = { 0 };
	struct error *error = lang->host->probe_argument
				      ? lang->host->probe_argument(lang->host, checker->clause, n, &argument)
				      : error_new("the types of the probe's arguments are unknown");
	if (error) {
		report_host_error(lang, span, error->code == ERANGE ? "D_ARGS_IDX" : "D_ARGS_MULTI", error);
		return false;
	}
	lang->user = source_is_program(span.source) ? span : lang->user;
	out->index = argument.index;
	out->native = argument.native ? parse_type_text(lang, argument.native)
				      : kernel_type_by_id(&lang->types, argument.native_btf_id);
	out->translated = out->native && argument.translated ? parse_type_text(lang, argument.translated) : out->native;
	if (out->translated && type_size(out->native))
		return true;
	report(lang, span, "D_ARGS_TYPE", "the type of args[%u] is unknown", n);
	report_missing_btf(lang);
	return false;
}

struct expr *check_probe_argument(struct checker *checker, struct span span, const struct expr_list *keys)
{
	struct lang *lang = checker->lang;
	if (keys->count != 1)
		return FAIL(lang, span, "D_PROTO_LEN", "args[ ] prototype mismatch: %zu keys passed, 1 expected",
			    keys->count);
	if (!is_integer_constant(keys->items[0]))
		return FAIL(lang, keys->items[0]->span, "D_PROTO_ARG",
			    "the index of args[ ] must be an integer constant");
	if (!checker->clause)
		return FAIL(lang, span, "D_ARGS_NONE", "args[ ] can only be used in a clause");

	uint32_t n = MIN(keys->items[0]->integer, UINT32_MAX);
	struct argument argument;
	if (!from_definitions(checker, n, &argument) && !from_host(checker, span, n, &argument))
		return NULL;
	struct expr *raw = new_expr(checker, (struct expr){ EXPR_PROBE_ARGUMENT, .type = argument.native, span,
							    .argument = argument.index });
	if (!raw || argument.translated == argument.native)
		return raw;
	const struct type *target = argument.translated->target ?: argument.translated;
	if (type_is_record(target) ? type_same(argument.translated, argument.native)
				   : is_assignable(argument.translated, raw))
		return convert(checker, raw, argument.translated);
	return translate(checker, span, argument.translated, raw);
}
