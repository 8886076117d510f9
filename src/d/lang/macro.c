/* Macro variables: the operands $1, $2..., and $target, $pid and their kin. With two dollars each is a string. */
#include <ctype.h>

#include "d/lang/lexer.h"

const char *skip_macro(const char *at)
{
	if (*at != '$')
		return at;
	const char *name = at + 1 + (at[1] == '$'), *end = name;
	if (isdigit((unsigned char)*name))
		return name + strspn(name, "0123456789");
	while (isalnum((unsigned char)*end) || *end == '_')
		end++;
	return end == name ? at : end;
}

static const char *operand_text(struct lang *lang, struct span span, const char *macro, const char *digits)
{
	const struct string_list *arguments = &lang->host->arguments;
	size_t number = strtoull(digits, NULL, 10);
	if (number == 0 && span.source->kind == SOURCE_SCRIPT)
		return span.source->name;
	if (number < arguments->count) {
		table_insert(&lang->used_arguments, &number, sizeof(number), NULL)->number = true;
		return arguments->items[number];
	}
	if (lang->host->options.defaultargs)
		return macro[1] == '$' ? "" : "0";
	report(lang, span, "D_MACRO_UNDEF", "macro argument %s is not defined", macro);
	report_hint(lang, "give it after the options, or make it optional with -x defaultargs");
	return NULL;
}

static const char *variable_text(struct lang *lang, struct span span, const char *macro, const char *name)
{
	const struct {
		const char *name;
		long long value;
	} variables[] = {
		{ "target", lang->host->target },
		{ "pid", getpid() },
		{ "ppid", getppid() },
		{ "pgid", getpgrp() },
		{ "sid", getsid(0) },
		{ "uid", getuid() },
		{ "euid", geteuid() },
		{ "gid", getgid() },
		{ "egid", getegid() },
	};
	struct suggestion suggestion = { .name = name };
	for (size_t i = 0; i < ARRAY_LEN(variables); i++) {
		if (text_equal(variables[i].name, name))
			return arena_printf(&lang->arena, "%lld", variables[i].value);
		suggestion_offer(&suggestion, variables[i].name);
	}
	report(lang, span, "D_MACRO_UNDEF", "macro variable %s is not defined", macro);
	if (suggestion.best)
		report_hint(lang, "did you mean '$%s'?", suggestion.best);
	return NULL;
}

const char *macro_text(struct lang *lang, struct span span)
{
	AUTO_FREE char *macro = xstrndup(span.source->text + span.offset, span.length);
	const char *name = macro + strspn(macro, "$");
	return isdigit((unsigned char)*name) ? operand_text(lang, span, macro, name)
					     : variable_text(lang, span, macro, name);
}

static bool is_integer_text(const char *text)
{
	text += *text == '-' || *text == '+';
	if (!isdigit((unsigned char)*text))
		return false;
	char *end;
	(void)!strtoull(text, &end, 0);
	return !end[strspn(end, "uUlL")];
}

/* An operand is an integer or a name if it looks like one, and otherwise a string. */
bool macro_token(struct lang *lang, struct token *token)
{
	const char *text = macro_text(lang, token->span);
	if (!text)
		return false;
	size_t length = strlen(text);
	if (token->span.source->text[token->span.offset + 1] != '$') {
		if (is_integer_text(text))
			return read_integer(lang, text, token);
		if (is_word_start(*text) && !*skip_word(text)) {
			token->kind = TOKEN_NAME;
			token->text = arena_strdup(&lang->arena, text);
			return true;
		}
		if (length >= 2 && text[0] == '"' && text[length - 1] == '"') {
			text++;
			length -= 2;
		}
	}
	token->kind = TOKEN_STRING;
	token->text = unescape(&lang->arena, text, length, NULL);
	return true;
}
