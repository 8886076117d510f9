/* Splits source text into tokens. Macro arguments are expanded and directives obeyed on the way. */
#pragma once

#include "d/lang/context.h"

enum token_kind {
	TOKEN_END,
	TOKEN_ERROR, /* Already reported. */
	TOKEN_NAME,
	TOKEN_AGGREGATION,
	TOKEN_INTEGER,
	TOKEN_STRING,
	TOKEN_PUNCTUATOR,
	TOKEN_END_OF_PREDICATE,
};

struct token {
	enum token_kind kind;
	struct span span;
	const char *text; /* A name, a punctuator or the value of a string. Otherwise "". */
	uint64_t integer;
	const struct type *type; /* Of an integer. */
	bool follows_packed;	 /* It comes after __attribute__((packed)). */
};

struct lexer {
	struct lang *lang;
	const struct source *source;
	const char *at;
};

struct token lexer_next(struct lexer *lexer);
/* Moves to the next token's first character, and returns it. Returns 0 at the end, and after an error. */
char lexer_skip_space(struct lexer *lexer);
struct span lexer_span(const struct lexer *lexer, const char *start, const char *end);

/* Scanning with no effects, for looking ahead and for the index of libraries. */
const char *skip_blanks(const char *at); /* White space, comments and lines that begin with #. */
const char *skip_word(const char *at);
const char *skip_quoted(const char *at); /* Stops at the end of the line if the quote is not closed. */
const char *skip_group(const char *at);	 /* From an opening bracket of any kind to after its partner. */
bool is_word_start(char character);

/* literal.c */
/* Gives the token the value and the type of an integer constant, which may have a sign. */
bool read_integer(struct lang *lang, const char *text, struct token *token);
bool read_character(struct lang *lang, const char *text, size_t size, struct token *token);
/* Replaces escape sequences. `length` may be NULL. */
char *unescape(struct arena *arena, const char *text, size_t size, size_t *length);

/* macro.c */
/* The text that the macro at `span` stands for: $1, $$1, $target and so on. */
const char *macro_text(struct lang *lang, struct span span);
bool macro_token(struct lang *lang, struct token *token);
const char *skip_macro(const char *at);

/* pragma.c: obeys the line at `span`, which begins with #. */
bool obey_directive(struct lang *lang, struct span span);
