/* The recursive-descent parser, which is spread over parse*.c. The grammar stands above each function. */
#pragma once

#include "d/lang/lexer.h"

/* A token is read only when it is looked at, since a probe description has to be read as raw text. */
struct parser {
	struct lang *lang;
	struct lexer lexer;
	struct token token;
	bool has_token;
	struct span previous; /* Of the last token taken. */
};

enum storage_class {
	STORAGE_NONE,
	STORAGE_TYPEDEF,
	STORAGE_EXTERN,
	STORAGE_SELF,
	STORAGE_THIS,
	STORAGE_STATIC,
	STORAGE_AUTO,
	STORAGE_REGISTER,
};

struct specifiers {
	const struct type *type;
	enum storage_class storage;
	bool is_userland;
	struct span span;
};

struct declarator {
	const char *name; /* NULL if it is abstract. */
	struct span span; /* Of the name, or else of where it would be. */
	const struct type *type;
	struct parameter_list keys; /* Of an associative array, whose values have `type`. */
};

/* parser.c */
struct parser parser_at(struct lang *lang, const struct source *source, uint32_t offset);
const struct token *peek(struct parser *parser);
struct token advance(struct parser *parser);
/* These three take a punctuator or a word. */
bool looking_at(struct parser *parser, const char *text);
bool consume(struct parser *parser, const char *text);
bool expect(struct parser *parser, const char *text);
/* Takes any word, even a keyword. */
const char *expect_word(struct parser *parser);
/* Reports that the next token is not `wanted`, and returns NULL. */
void *syntax_error(struct parser *parser, const char *wanted);
bool is_reserved(const char *word);
/* Every recursion passes between these two. After a failure nothing need be left. */
bool enter(struct parser *parser);
void leave(struct parser *parser);
void *too_deep(struct lang *lang, struct span span);
/* Counts what has just been parsed against the limit for a whole program. */
bool count_operations(struct parser *parser, size_t count);

/* parse_expression.c */
struct syntax *parse_expression(struct parser *parser);
struct syntax *parse_assignment(struct parser *parser);
/* A conditional expression, checked at once. Whether it is in fact constant is for the caller to say. */
struct expr *parse_constant(struct parser *parser);

/* parse_specifiers.c */
bool is_specifier_keyword(const char *word);
bool is_qualifier(const char *word);
/* It has a backquote, and the module is not D or C, which stand for the program's own types. */
bool is_kernel_name(const char *name);
/* Whether the next token begins a type, where an expression could also stand. */
bool at_type(struct parser *parser);
bool parse_specifiers(struct parser *parser, struct specifiers *out);

/* parse_tagged.c: at `struct`, `union` or `enum`. */
const struct type *parse_tagged(struct parser *parser);
/* Whether a variable or member can have the type. */
bool require_object_type(struct lang *lang, const struct declarator *declarator);
bool require_unscoped(struct lang *lang, struct span span, const char *name);

/* parse_declarator.c */
bool parse_declarator(struct parser *parser, const struct specifiers *specifiers, struct declarator *out);
const struct type *parse_pointers(struct parser *parser, const struct specifiers *specifiers);
const struct type *parse_type_name(struct parser *parser);
bool parse_parameter(struct parser *parser, struct parameter *out);
/* After the opening parenthesis, up to and with the closing one. */
bool parse_parameters(struct parser *parser, bool may_be_variadic, struct parameter_list *out);
/* Under -32, a pointer that D itself holds still needs all 64 bits. */
const struct type *held_type(struct lang *lang, const struct type *type);

/* parse_declaration.c */
bool parse_declaration(struct parser *parser);
bool report_clash(struct lang *lang, struct span span, const char *name, const struct symbol *earlier);

/* parse_provider.c: after `provider`. */
bool parse_provider(struct parser *parser);

/* parse_description.c */
const char *skip_description(const char *at);
bool parse_description(struct parser *parser, struct probe_description *out);

/* parse_program.c */
bool parse_descriptions(struct parser *parser, struct probe_description_list *out);
bool parse_program(struct lang *lang, const struct source *source);
bool parse_library_declaration(struct lang *lang, const struct source *source, uint32_t offset);

/* parse_signature.c */
const struct signature *parse_signature(struct lang *lang, const char *text);
const struct type *parse_type_text(struct lang *lang, const char *text);
