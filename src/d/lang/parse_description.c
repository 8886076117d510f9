/* Probe descriptions. They are not made of tokens: nearly any run of characters is one. */
#include <ctype.h>

#include "d/lang/parser.h"

#define FIELD_COUNT 4

/* A slash begins the predicate, except in a module that is given as a path: `pid:./a.out:main:entry`. */
const char *skip_description(const char *at)
{
	for (size_t colons = 0; (unsigned char)*at > ' ' && !strchr(",{};\"'#", *at); at++) {
		if (*at == '/') {
			const char *field_end = at + strcspn(at, ": \t\n,{};\"'#");
			if (colons != 1 || *field_end != ':')
				break;
			at = field_end;
		}
		colons += *at == ':';
	}
	return at;
}

/* Without a target, $target is 0. Scripts test that in predicates, but no probe can match it. */
static const char *macro_in_description(struct lang *lang, struct span span)
{
	const char *macro = span.source->text + span.offset;
	if (lang->host->target || span.length != strlen("$target") || !text_starts_with(macro, "$target"))
		return macro_text(lang, span);
	report(lang, span, "D_MACRO_UNDEF", "macro variable $target is not defined");
	report_hint(lang, "name the target with -c COMMAND or -p PID");
	return NULL;
}

static char *expand_macros(struct parser *parser, const char *at, const char *end)
{
	AUTO_BUF struct buf text = { 0 };
	while (at < end) {
		const char *after = skip_macro(at);
		if (after == at) {
			at += text_starts_with(at, "\\$");
			buf_putc(&text, *at++);
			continue;
		}
		const char *value = macro_in_description(parser->lang, lexer_span(&parser->lexer, at, after));
		if (!value)
			return NULL;
		buf_puts(&text, value);
		at = after;
	}
	return arena_strdup(&parser->lang->arena, buf_text(&text));
}

/* Whether the colons come in pairs, as in a C++ or Rust name. */
static bool is_qualified_name(const char *text)
{
	for (const char *colons = text; (colons = strchr(colons, ':')); colons += 2) {
		if (strspn(colons, ":") != 2 || colons == text || !colons[2])
			return false;
	}
	return true;
}

/* Fields fill from the right. In a description with all four, the function may itself hold `::`. */
static bool split_fields(char *text, enum probe_field last, const char *fields[FIELD_COUNT])
{
	size_t colons = 0;
	for (const char *at = text; *at; at++)
		colons += *at == ':';
	if (colons > last) {
		if (last < PROBE_FUNCTION)
			return false;
		fields[PROBE_PROVIDER] = strsep(&text, ":");
		fields[PROBE_MODULE] = strsep(&text, ":");
		if (last == PROBE_NAME) {
			char *colon = strrchr(text, ':');
			*colon = '\0';
			fields[PROBE_NAME] = colon + 1;
		}
		fields[PROBE_FUNCTION] = text;
		return is_qualified_name(text);
	}
	for (size_t field = last - colons; text; field++)
		fields[field] = strsep(&text, ":");
	return true;
}

static bool read_id(struct lang *lang, const char *text, struct probe_description *out)
{
	char *end;
	unsigned long long id = strtoull(text, &end, 0);
	out->id = id;
	return (!*end && id > 0 && id <= UINT32_MAX) ||
	       FAIL(lang, out->span, "D_PDESC_INVAL", "invalid probe identifier %s", text);
}

bool parse_description(struct parser *parser, struct probe_description *out)
{
	struct lang *lang = parser->lang;
	struct lexer *lexer = &parser->lexer;
	lexer_skip_space(lexer);
	const char *start = lexer->at, *end = skip_description(start);
	if (lang->error || end == start)
		return syntax_error(parser, "a probe description");
	lexer->at = end;
	parser->previous = lexer_span(lexer, start, end);
	*out = (struct probe_description){
		"", "", "", "", 0, arena_strndup(&lang->arena, start, end - start), parser->previous
	};
	char *text = expand_macros(parser, start, end);
	if (!text)
		return false;

	enum probe_field last = lexer->source->last_field;
	if (last >= PROBE_NAME && isdigit((unsigned char)*text) && !strpbrk(text, ":*?["))
		return read_id(lang, text, out);
	const char *fields[FIELD_COUNT] = { "", "", "", "" };
	if (!split_fields(text, MIN(last, PROBE_NAME), fields))
		return FAIL(lang, out->span, "D_PDESC_INVAL",
			    "invalid probe description \"%s\": it has too many fields", out->text);
	out->provider = fields[PROBE_PROVIDER];
	out->module = fields[PROBE_MODULE];
	out->function = fields[PROBE_FUNCTION];
	out->name = fields[PROBE_NAME];
	return true;
}
