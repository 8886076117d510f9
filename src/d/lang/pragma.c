/* Lines that begin with #: pragmas, and what the preprocessor leaves behind. */
#include <ctype.h>
#include <strings.h>

#include "d/lang/lexer.h"

struct directive {
	struct lang *lang;
	struct span span;
	const char *name;
	const char **words; /* Those after the name. A string keeps its quotes. */
	size_t count;
};

static struct string_list split_words(struct arena *arena, const char *line)
{
	struct string_list words = { 0 };
	for (;;) {
		line += strspn(line, " \t\f\v");
		if (text_starts_with(line, "/*") && strstr(line + 2, "*/")) {
			line = strstr(line + 2, "*/") + 2;
			continue;
		}
		if (!*line || text_starts_with(line, "//"))
			return words;
		const char *end = line;
		while (*end && !isspace((unsigned char)*end))
			end = *end == '"' ? skip_quoted(end) : end + 1;
		ARENA_PUSH(arena, &words, arena_strndup(arena, line, end - line));
		line = end;
	}
}

static bool malformed(const struct directive *directive, const char *form)
{
	return FAIL(directive->lang, directive->span, "D_PRAGMA_MALFORM", "malformed #pragma D %s: expected %s",
		    directive->name, form);
}

static bool obey_option(const struct directive *directive)
{
	struct lang *lang = directive->lang;
	if (directive->count != 1)
		return malformed(directive, "NAME or NAME=VALUE, without spaces");
	if (!lang->host->set_option)
		return true;
	AUTO_FREE char *name = xstrdup(directive->words[0]);
	char *value = strchr(name, '=');
	if (value)
		*value++ = '\0';
	struct error *error = lang->host->set_option(lang->host, name, value);
	if (error) {
		report_host_error(lang, directive->span, "D_PRAGMA_OPTSET", error);
		return false;
	}
	types_update_strings(&lang->types);
	return true;
}

static bool obey_error(const struct directive *directive)
{
	AUTO_BUF struct buf message = { 0 };
	for (size_t i = 0; i < directive->count; i++)
		buf_printf(&message, " %s", directive->words[i]);
	return FAIL(directive->lang, directive->span, "D_PRAGERR", "#error:%s", buf_text(&message));
}

static bool is_listed(const char *word, const char *list)
{
	for (size_t length; (length = strcspn(list, " ")); list += length + (list[length] == ' ')) {
		if (strlen(word) == length && strncasecmp(word, list, length) == 0)
			return true;
	}
	return false;
}

/* Such as Evolving/Evolving/Common. */
static bool are_attributes(const char *text)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *rest = copy;
	for (int i = 0; i < 3 && rest; i++) {
		if (!is_listed(strsep(&rest, "/"),
			       i < 2 ? "Internal Private Obsolete External Unstable Evolving Stable Standard"
				     : "Unknown CPU Platform Group ISA Common"))
			return false;
	}
	return !rest;
}

static bool expect_declaration(const struct directive *directive, const char *name)
{
	struct lang *lang = directive->lang;
	if (source_is_program(directive->span.source))
		ARENA_PUSH(&lang->arena, &lang->pragmas, { name, directive->span });
	return true;
}

/* Stability and versions are checked for their form, and have no other effect. */
static bool obey_attributes(const struct directive *directive)
{
	if (directive->count < 2)
		return malformed(directive, "ATTRIBUTES NAME");
	if (!are_attributes(directive->words[0]))
		return FAIL(directive->lang, directive->span, "D_PRAGMA_INVAL", "invalid attributes: %s",
			    directive->words[0]);
	if (!text_equal(directive->words[1], "provider"))
		return expect_declaration(directive, directive->words[1]);
	if (directive->count != 4 || !is_listed(directive->words[3], "provider module function name args"))
		return malformed(directive, "ATTRIBUTES provider NAME, then provider, module, function, name or args");
	return true;
}

static bool obey_binding(const struct directive *directive)
{
	if (directive->count != 2 || directive->words[0][0] != '"')
		return malformed(directive, "\"VERSION\" NAME");
	const char *version = directive->words[0] + 1;
	if (!isdigit((unsigned char)*version) || !text_equal(version + strspn(version, "0123456789."), "\""))
		return FAIL(directive->lang, directive->span, "D_PRAGMA_INVAL", "invalid version: %s",
			    directive->words[0]);
	return expect_declaration(directive, directive->words[1]);
}

/* A missing module or provider shows when one of its types or probes is used, so only a library is looked for. */
static bool obey_depends_on(const struct directive *directive)
{
	if (directive->count != 2)
		return malformed(directive, "CLASS NAME");
	const char *class = directive->words[0], *name = directive->words[1];
	if (!is_listed(class, "library module provider"))
		return FAIL(directive->lang, directive->span, "D_PRAGMA_INVAL", "invalid class of dependency: %s",
			    class);
	if (text_equal(class, "library") && !library_has_file(directive->lang, name))
		return FAIL(directive->lang, directive->span, "D_PRAGMA_DEPEND", "program requires library %s", name);
	return true;
}

/* After how many words of "pragma D" a name may come, at the least. */
enum prefix { PREFIX_NONE, PREFIX_PRAGMA, PREFIX_PRAGMA_D };

static const struct {
	const char *name;
	enum prefix prefix;
	bool (*obey)(const struct directive *directive);
} directives[] = {
	{ "option", PREFIX_PRAGMA_D, obey_option },
	{ "attributes", PREFIX_PRAGMA_D, obey_attributes },
	{ "binding", PREFIX_PRAGMA_D, obey_binding },
	{ "depends_on", PREFIX_PRAGMA_D, obey_depends_on },
	{ "error", PREFIX_NONE, obey_error },
	{ "ident", PREFIX_NONE, NULL },
	{ "line", PREFIX_NONE, NULL }, /* span_locate() follows these. */
};

bool obey_directive(struct lang *lang, struct span span)
{
	AUTO_FREE char *line = xstrndup(span.source->text + span.offset + 1, span.length - 1);
	struct string_list words = split_words(&lang->arena, line);
	enum prefix prefix = PREFIX_NONE;
	if (words.count > 0 && text_equal(words.items[0], "pragma"))
		prefix = words.count > 1 && text_equal(words.items[1], "D") ? PREFIX_PRAGMA_D : PREFIX_PRAGMA;
	if (words.count == prefix || (prefix == PREFIX_NONE && isdigit((unsigned char)words.items[0][0])))
		return true;

	struct directive directive = { lang, span, words.items[prefix], words.items + prefix + 1,
				       words.count - prefix - 1 };
	struct suggestion suggestion = { .name = directive.name };
	for (size_t i = 0; i < ARRAY_LEN(directives); i++) {
		if (directives[i].prefix <= prefix && text_equal(directives[i].name, directive.name))
			return !directives[i].obey || directives[i].obey(&directive);
		suggestion_offer(&suggestion, directives[i].name);
	}
	if (prefix == PREFIX_PRAGMA)
		return true; /* As in C, it is taken to be for another compiler. */
	if (prefix == PREFIX_PRAGMA_D) {
		report(lang, span, "D_PRAGMA_INVAL", "invalid D pragma: %s", directive.name);
		report_suggestion(lang, &suggestion);
		return false;
	}
	report(lang, span, "D_PRAGCTL_INVAL", "invalid control directive: #%s", directive.name);
	if (is_listed(directive.name, "include define undef if ifdef ifndef elif else endif"))
		report_hint(lang, "run the preprocessor with -C");
	return false;
}
