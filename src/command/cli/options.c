#include "command/cli/options.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

struct error *option_flag(const struct option_value *value)
{
	*(bool *)value->field = true;
	return NULL;
}

struct error *option_clear(const struct option_value *value)
{
	*(bool *)value->field = false;
	return NULL;
}

struct error *option_text(const struct option_value *value)
{
	*(const char **)value->field = value->text;
	return NULL;
}

struct error *option_optional_text(const struct option_value *value)
{
	*(const char **)value->field = value->text ?: "";
	return NULL;
}

struct error *option_list(const struct option_value *value)
{
	ARENA_PUSH(value->arena, (struct string_list *)value->field, value->text);
	return NULL;
}

struct error *option_ignored(UNUSED const struct option_value *value)
{
	return NULL;
}

/* What follows the number that starts `text`, or NULL if none does. */
static const char *after_number(const char *text, double *number)
{
	char *end;
	*number = strtod(text, &end);
	return (isdigit((unsigned char)*text) || *text == '.') && end != text && isfinite(*number) ? end : NULL;
}

struct error *option_unsigned(const struct option_value *value)
{
	double number;
	const char *rest = after_number(value->text, &number);
	if (!rest || *rest || number < 1 || number > UINT_MAX || number != floor(number))
		return error_usage("'%s' is not a whole number from 1 to %u", value->text, UINT_MAX);
	*(unsigned *)value->field = (unsigned)number;
	return NULL;
}

struct error *option_number(const struct option_value *value)
{
	const char *rest = after_number(value->text, value->field);
	return rest && !*rest ? NULL : error_usage("'%s' is not a number such as 0, 12 or 0.5", value->text);
}

struct error *option_duration(const struct option_value *value)
{
	static const struct {
		const char *suffix;
		uint64_t ns;
	} units[] = {
		{ "", NS_PER_SECOND },	       { "ns", 1 },
		{ "us", NS_PER_US },	       { "ms", NS_PER_MS },
		{ "s", NS_PER_SECOND },	       { "m", 60 * NS_PER_SECOND },
		{ "min", 60 * NS_PER_SECOND }, { "h", 3600 * NS_PER_SECOND },
	};
	double number;
	const char *rest = after_number(value->text, &number);
	for (size_t i = 0; rest && i < ARRAY_LEN(units); i++) {
		double ns = round(number * (double)units[i].ns);
		if (text_equal(rest, units[i].suffix) && ns >= 1 && ns < (double)INT64_MAX) {
			*(uint64_t *)value->field = (uint64_t)ns;
			return NULL;
		}
	}
	return error_usage("'%s' is not a length of time such as 10, 1.5s, 200ms or 2m", value->text);
}

#define FOR_EACH_SPEC(group, spec, groups)                                                                             \
	for (const struct option_group *group = (groups); group->specs; group++)                                       \
		for (const struct option_spec *spec = group->specs; spec->name; spec++)

/* Steps from one of an option's names to the next; NULL after the last. */
static const char *next_alias(const char *alias)
{
	const char *bar = strchr(alias, '|');
	return bar ? bar + 1 : NULL;
}

static struct option_match find_name(const struct option_group *groups, const char *name, size_t length)
{
	FOR_EACH_SPEC(group, spec, groups)
	{
		for (const char *alias = spec->name; alias; alias = next_alias(alias)) {
			if (strcspn(alias, "|") == length && memcmp(alias, name, length) == 0)
				return (struct option_match){ spec, group->target };
		}
	}
	return (struct option_match){ 0 };
}

static struct option_match find_letter(const struct option_group *groups, char letter)
{
	FOR_EACH_SPEC(group, spec, groups)
	{
		if (spec->letter == letter)
			return (struct option_match){ spec, group->target };
	}
	return (struct option_match){ 0 };
}

static bool needs_value(const struct option_spec *spec)
{
	return spec->value && spec->value[0] != '[';
}

bool options_take_next_word(const struct option_group *groups, const char *word)
{
	if (text_starts_with(word, "--")) {
		const struct option_spec *spec = find_name(groups, word + 2, strlen(word + 2)).spec;
		return spec && needs_value(spec);
	}
	for (const char *letter = word + 1; word[0] == '-' && *letter; letter++) {
		const struct option_spec *spec = find_letter(groups, *letter).spec;
		if (!spec || spec->value)
			return spec && needs_value(spec) && !letter[1];
	}
	return false;
}

enum { HELP_COLUMN = 30, HELP_WIDTH = 100 };

static const char *program_prefix(const struct command_line *line)
{
	return strchr(line->name, ' ') ? "" : "dowse ";
}

/* Adds words and a newline. The output is at `indent` already, and further lines start there too. */
static void add_wrapped(struct buf *out, const char *text, size_t indent)
{
	for (size_t column = indent; *text;) {
		size_t length = strcspn(text, " \n");
		buf_add(out, text, length);
		column += length + 1;
		text += length;
		if (!*text)
			break;
		if (*text++ == '\n' || column + strcspn(text, " \n") > HELP_WIDTH) {
			buf_putc(out, '\n');
			buf_repeat(out, ' ', column = indent);
		} else {
			buf_putc(out, ' ');
		}
	}
	buf_putc(out, '\n');
}

static void add_option_help(struct buf *out, const struct option_group *groups, const struct option_spec *spec)
{
	size_t start = out->size;
	if (spec->letter && find_letter(groups, spec->letter).spec == spec)
		buf_printf(out, "  -%c, ", spec->letter);
	else
		buf_puts(out, "      ");
	for (const char *alias = spec->name; alias; alias = next_alias(alias))
		buf_printf(out, "%s--%.*s", alias == spec->name ? "" : ", ", (int)strcspn(alias, "|"), alias);
	if (needs_value(spec))
		buf_printf(out, " %s", spec->value);
	else if (spec->value)
		buf_printf(out, "[=%s", spec->value + 1);
	if (out->size - start + 2 > HELP_COLUMN) {
		buf_putc(out, '\n');
		start = out->size;
	}
	buf_repeat(out, ' ', HELP_COLUMN - (out->size - start));
	add_wrapped(out, spec->help, HELP_COLUMN);
}

static struct error *show_help(struct command_line *line)
{
	AUTO_BUF struct buf help = { 0 };
	for (const char *form = line->usage; *form;) {
		int length = strcspn(form, "\n");
		buf_printf(&help, "%-7s%s%s %.*s\n", form == line->usage ? "Usage:" : "", program_prefix(line),
			   line->name, length, form);
		form += length + (form[length] != '\0');
	}
	if (line->summary) {
		buf_putc(&help, '\n');
		add_wrapped(&help, line->summary, 0);
	}
	const char *title = "";
	FOR_EACH_SPEC(group, spec, line->groups)
	{
		if (!spec->help || find_name(line->groups, spec->name, strcspn(spec->name, "|")).spec != spec)
			continue;
		if (!text_equal(title, group->title))
			buf_printf(&help, "\n%s:\n", title = group->title);
		add_option_help(&help, line->groups, spec);
	}
	if (line->footer)
		buf_printf(&help, "\n%s%s", line->footer, text_ends_with(line->footer, "\n") ? "" : "\n");
	line->showed_help = true;
	return fd_write_all(STDOUT_FILENO, "stdout", help.data, help.size);
}

struct parser {
	struct command_line *line;
	struct arena *arena;
	char **next;
	char **end;
};

static struct error *unknown_option(struct parser *parser, const char *shown, const char *name)
{
	struct suggestion suggestion = { .name = name };
	const char *exact = NULL; /* It was typed with one dash, or is the start of a name. */
	FOR_EACH_SPEC(group, spec, parser->line->groups)
	{
		for (const char *alias = spec->name; alias; alias = next_alias(alias)) {
			const char *candidate = arena_strndup(parser->arena, alias, strcspn(alias, "|"));
			suggestion_offer(&suggestion, candidate);
			if (text_equal(candidate, name) ||
			    (!exact && strlen(name) > 2 && text_starts_with(candidate, name)))
				exact = candidate;
		}
	}
	if (exact || suggestion.best)
		return error_usage("unknown option %s; did you mean --%s?", shown, exact ? exact : suggestion.best);
	return error_usage("unknown option %s; `%s%s --help` lists them", shown, program_prefix(parser->line),
			   parser->line->name);
}

/* `text` is the value that was joined to the option, or NULL. */
static struct error *apply(struct parser *parser, struct option_match match, const char *shown, const char *text)
{
	if (text && !match.spec->value)
		return error_usage("%s takes no value", shown);
	if (!text && needs_value(match.spec)) {
		if (parser->next == parser->end)
			return error_usage("%s needs a value: %s", shown, match.spec->value);
		text = *parser->next++;
	}
	ARENA_PUSH(parser->arena, &parser->line->given, match);
	struct option_value value = { text, (char *)match.target + match.spec->offset, parser->arena };
	struct error *error = error_wrap(match.spec->set(&value), "%s", shown);
	if (error)
		error->usage = true;
	return error;
}

static struct error *parse_long(struct parser *parser, const char *word)
{
	size_t length = strcspn(word, "=");
	const char *shown = arena_strndup(parser->arena, word, length);
	struct option_match match = find_name(parser->line->groups, word + 2, length - 2);
	if (match.spec)
		return apply(parser, match, shown, word[length] ? word + length + 1 : NULL);
	return text_equal(word, "--help") ? show_help(parser->line) : unknown_option(parser, shown, shown + 2);
}

static struct error *parse_letters(struct parser *parser, const char *word)
{
	for (const char *letter = word + 1; *letter; letter++) {
		const char shown[] = { '-', *letter, '\0' };
		struct option_match match = find_letter(parser->line->groups, *letter);
		if (!match.spec)
			return text_equal(letter, "h") ? show_help(parser->line)
						       : unknown_option(parser, word, word + 1);
		if (match.spec->value)
			return apply(parser, match, shown, letter[1] ? letter + 1 + (letter[1] == '=') : NULL);
		TRY(apply(parser, match, shown, NULL));
	}
	return NULL;
}

struct error *options_parse(struct command_line *line, struct arena *arena, int argc, char **argv)
{
	struct parser parser = { line, arena, argv + MIN(argc, 1), argv + argc };
	bool options_ended = false;
	line->before_dashes = SIZE_MAX;
	while (parser.next < parser.end && !line->showed_help) {
		const char *word = *parser.next++;
		if (options_ended || word[0] != '-' || !word[1]) {
			ARENA_PUSH(arena, &line->operands, word);
			options_ended |= line->operand_ends_options;
		} else if (text_equal(word, "--")) {
			line->before_dashes = line->operands.count;
			options_ended = true;
		} else {
			TRY(word[1] == '-' ? parse_long(&parser, word) : parse_letters(&parser, word));
		}
	}
	line->before_dashes = MIN(line->before_dashes, line->operands.count);
	ARENA_PUSH(arena, &line->operands, NULL);
	line->operands.count--;
	return NULL;
}
