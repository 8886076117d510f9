#include "d/lang/lexer.h"

#include <ctype.h>

/* A longer one comes before those that it begins with. */
static const char *const punctuators[] = {
	"(",  ")",  ";",  ",",	"[",  "]",  "{",  "}",	"?",  ":",  "~",  "<<=", ">>=", "...", "->", "++",
	"--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "^^", "+=", "-=",	 "*=",	"/=",  "%=", "&=",
	"|=", "^=", "=",  "+",	"-",  "*",  "/",  "%",	"&",  "|",  "^",  "!",	 "<",	">",   ".",
};

bool is_word_start(char character)
{
	return isalpha((unsigned char)character) || character == '_' || character == '`';
}

const char *skip_word(const char *at)
{
	while (is_word_start(*at) || isdigit((unsigned char)*at))
		at++;
	return at;
}

/* Returns where the closing quote is, or else the end of the line. */
static const char *find_closing_quote(const char *at)
{
	char quote = *at++;
	while (*at && *at != quote && *at != '\n')
		at += at[0] == '\\' && at[1] ? 2 : 1;
	return at;
}

const char *skip_quoted(const char *at)
{
	const char *end = find_closing_quote(at);
	return *end == *at ? end + 1 : end;
}

/* Stops at a comment that is never closed. */
static const char *skip_space_and_comments(const char *at)
{
	for (const char *end;;) {
		/* Scripts that are copied from a web page come with no-break spaces. */
		if (text_starts_with(at, "\u00a0"))
			at += strlen("\u00a0");
		else if (isspace((unsigned char)*at) || text_starts_with(at, "\\\n"))
			at++;
		else if (at[0] == '/' && at[1] == '/')
			at += strcspn(at, "\n");
		else if (at[0] == '/' && at[1] == '*' && (end = strstr(at + 2, "*/")))
			at = end + 2;
		else
			return at;
	}
}

const char *skip_blanks(const char *at)
{
	while (*(at = skip_space_and_comments(at)) == '#')
		at += strcspn(at, "\n");
	return at;
}

const char *skip_group(const char *at)
{
	size_t depth = 0;
	do {
		at = skip_blanks(at);
		if (!*at || text_starts_with(at, "/*"))
			return at + strlen(at);
		depth += *at == '(' || *at == '[' || *at == '{';
		depth -= *at == ')' || *at == ']' || *at == '}';
		at = *at == '"' || *at == '\'' ? skip_quoted(at) : at + 1;
	} while (depth);
	return at;
}

struct span lexer_span(const struct lexer *lexer, const char *start, const char *end)
{
	return (struct span){ lexer->source, start - lexer->source->text, end - start };
}

static bool starts_line(const struct lexer *lexer, const char *at)
{
	while (at > lexer->source->text && at[-1] != '\n' && isspace((unsigned char)at[-1]))
		at--;
	return at == lexer->source->text || at[-1] == '\n';
}

/* A directive ends with its line, or where a comment begins that goes past that. */
static const char *skip_directive(const char *at)
{
	const char *line_end = at + strcspn(at, "\n");
	while (at < line_end && !text_starts_with(at, "//")) {
		if (text_starts_with(at, "/*")) {
			const char *end = memmem(at + 2, line_end - at - 2, "*/", 2);
			if (!end)
				return at;
			at = end + 2;
		} else {
			at = *at == '"' ? skip_quoted(at) : at + 1;
		}
	}
	return line_end;
}

char lexer_skip_space(struct lexer *lexer)
{
	while (!lexer->lang->error) {
		const char *at = lexer->at = skip_space_and_comments(lexer->at);
		if (text_starts_with(at, "/*")) {
			report(lexer->lang, lexer_span(lexer, at, at + 2), "D_SYNTAX", "this comment is never closed");
		} else if (*at == '#' && starts_line(lexer, at)) {
			lexer->at = skip_directive(at);
			obey_directive(lexer->lang, lexer_span(lexer, at, lexer->at));
		} else {
			return *at;
		}
	}
	return 0;
}

static bool word_is(const char *start, const char *end, const char *word)
{
	return (size_t)(end - start) == strlen(word) && memcmp(start, word, end - start) == 0;
}

/* C headers are full of GNU extensions. Of those, only packing changes what D sees. */
static bool skip_extension(struct lexer *lexer, struct token *token)
{
	const char *start = lexer->at, *end = skip_word(start), *group = skip_blanks(end);
	if (word_is(start, end, "__extension__")) {
		lexer->at = end;
		return true;
	}
	if (*group != '(' || !(word_is(start, end, "__attribute__") || word_is(start, end, "__asm__")))
		return false;
	lexer->at = skip_group(group);
	token->follows_packed |= memmem(group, lexer->at - group, "packed", strlen("packed")) != NULL;
	return true;
}

static const char *take(struct lexer *lexer, const char *end, struct token *token)
{
	token->span = lexer_span(lexer, lexer->at, end);
	lexer->at = end;
	return lexer->source->text + token->span.offset;
}

static bool lex_word(struct lexer *lexer, enum token_kind kind, struct token *token)
{
	const char *text = take(lexer, skip_word(lexer->at + 1), token);
	token->kind = kind;
	token->text = arena_strndup(&lexer->lang->arena, text, token->span.length);
	return true;
}

static bool lex_number(struct lexer *lexer, struct token *token)
{
	const char *text = take(lexer, skip_word(lexer->at + 1), token);
	if (*text == '.' || *lexer->at == '.')
		return FAIL(lexer->lang, token->span, "D_SYNTAX", "floating-point constants are not permitted");
	AUTO_FREE char *copy = xstrndup(text, token->span.length);
	return read_integer(lexer->lang, copy, token);
}

static bool lex_quoted(struct lexer *lexer, struct token *token)
{
	bool is_string = *lexer->at == '"';
	const char *end = find_closing_quote(lexer->at);
	bool is_closed = *end == *lexer->at;
	const char *text = take(lexer, end + is_closed, token) + 1;
	if (!is_closed)
		return FAIL(lexer->lang, token->span, is_string ? "D_STR_NL" : "D_CHR_NL", "newline encountered in %s",
			    is_string ? "string literal" : "character constant");
	if (!is_string)
		return read_character(lexer->lang, text, end - text, token);
	token->kind = TOKEN_STRING;
	token->text = unescape(&lexer->lang->arena, text, end - text, NULL);
	return true;
}

static bool lex_punctuator(struct lexer *lexer, struct token *token)
{
	for (size_t i = 0; i < ARRAY_LEN(punctuators); i++) {
		if (*punctuators[i] != *lexer->at || !text_starts_with(lexer->at, punctuators[i]))
			continue;
		take(lexer, lexer->at + strlen(punctuators[i]), token);
		token->text = punctuators[i];
		/* A slash that no operand follows cannot be a division. */
		bool ends_predicate = text_equal(token->text, "/") && strchr("{;/", *skip_blanks(lexer->at));
		token->kind = ends_predicate ? TOKEN_END_OF_PREDICATE : TOKEN_PUNCTUATOR;
		return true;
	}
	uint32_t character;
	int length = utf8_decode(lexer->at, strnlen(lexer->at, 4), &character) ?: 1;
	const char *text = take(lexer, lexer->at + length, token);
	return FAIL(lexer->lang, token->span, "D_SYNTAX", "syntax error near \"%.*s\"", length, text);
}

static bool lex(struct lexer *lexer, struct token *token)
{
	char first = lexer_skip_space(lexer);
	while (first == '_' && skip_extension(lexer, token))
		first = lexer_skip_space(lexer);

	if (!first) {
		take(lexer, lexer->at, token);
		return !lexer->lang->error;
	}
	if (is_word_start(first) || first == '@')
		return lex_word(lexer, first == '@' ? TOKEN_AGGREGATION : TOKEN_NAME, token);
	if (isdigit((unsigned char)lexer->at[first == '.']))
		return lex_number(lexer, token);
	if (first == '"' || first == '\'')
		return lex_quoted(lexer, token);
	if (skip_macro(lexer->at) != lexer->at) {
		take(lexer, skip_macro(lexer->at), token);
		return macro_token(lexer->lang, token);
	}
	return lex_punctuator(lexer, token);
}

struct token lexer_next(struct lexer *lexer)
{
	struct token token = { .kind = TOKEN_END, .text = "" };
	if (!lex(lexer, &token))
		token.kind = TOKEN_ERROR;
	return token;
}
