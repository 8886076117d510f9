/* The top level of a program, its clauses and their statements. */
#include "d/lang/parser.h"

/* What even an empty clause takes, to begin and to end. */
enum { CLAUSE_OPERATIONS = 9 };

static bool parse_statement(struct parser *parser, struct statement_syntax_list *out);

/* After the opening brace: statement* "}" */
static bool parse_block(struct parser *parser, struct statement_syntax_list *out)
{
	while (!consume(parser, "}")) {
		if (peek(parser)->kind == TOKEN_END)
			return syntax_error(parser, "'}'");
		if (!parse_statement(parser, out))
			return false;
	}
	return true;
}

/* body: "{" block | statement */
static bool parse_body(struct parser *parser, struct statement_syntax_list *out)
{
	bool ok = enter(parser) && (consume(parser, "{") ? parse_block(parser, out) : parse_statement(parser, out));
	leave(parser);
	return ok;
}

/*
 * statement: ";" | expression ";" | "if" "(" expression ")" body ("else" body)?
 * The semicolon may be left out before a closing brace.
 */
static bool parse_statement(struct parser *parser, struct statement_syntax_list *out)
{
	if (consume(parser, ";"))
		return true;
	struct statement_syntax statement = { .is_if = consume(parser, "if") };
	if (statement.is_if) {
		if (!expect(parser, "(") || !(statement.expression = parse_expression(parser)) ||
		    !expect(parser, ")") || !parse_body(parser, &statement.then) ||
		    (consume(parser, "else") && !parse_body(parser, &statement.otherwise)))
			return false;
	} else if (!(statement.expression = parse_expression(parser)) ||
		   !(looking_at(parser, "}") || expect(parser, ";"))) {
		return false;
	}
	ARENA_PUSH(&parser->lang->arena, out, statement);
	return true;
}

/* Takes one character that follows a probe description. */
static bool consume_character(struct parser *parser, char character)
{
	struct lexer *lexer = &parser->lexer;
	if (lexer_skip_space(lexer) != character)
		return false;
	parser->previous = lexer_span(lexer, lexer->at, lexer->at + 1);
	lexer->at++;
	return true;
}

static bool parse_predicate(struct parser *parser, struct syntax **out)
{
	if (!(*out = parse_expression(parser)))
		return false;
	if (peek(parser)->kind != TOKEN_END_OF_PREDICATE)
		return syntax_error(parser, "'/' and then the actions in braces");
	advance(parser);
	return true;
}

/* descriptions: description ("," description)* */
bool parse_descriptions(struct parser *parser, struct probe_description_list *out)
{
	do {
		struct probe_description description;
		if (!parse_description(parser, &description) || !count_operations(parser, 1))
			return false;
		ARENA_PUSH(&parser->lang->arena, out, description);
	} while (consume_character(parser, ','));
	return true;
}

/*
 * clause: descriptions ("/" expression "/")? "{" block
 * On the command line, the braces may be left out at the end.
 */
static bool parse_clause(struct parser *parser)
{
	struct lang *lang = parser->lang;
	struct clause *clause = ARENA_NEW(&lang->arena, struct clause);
	struct clause_syntax syntax = { clause };
	if (!parse_descriptions(parser, &clause->descriptions) || !count_operations(parser, CLAUSE_OPERATIONS))
		return false;

	if (consume_character(parser, '/') && !parse_predicate(parser, &syntax.predicate))
		return false;
	bool is_bare = parser->lexer.source->kind == SOURCE_SPECIFIER && peek(parser)->kind == TOKEN_END;
	if (!is_bare && !consume(parser, "{"))
		return syntax_error(parser,
				    syntax.predicate ? "'{'" : "a predicate or '{' after the probe description");
	if (!is_bare && !parse_block(parser, &syntax.statements))
		return false;

	clause->id = lang->clauses.count;
	clause->span = span_join(clause->descriptions.items[0].span, parser->previous);
	clause->takes_default_action = syntax.statements.count == 0;
	ARENA_PUSH(&lang->arena, &lang->clauses, syntax);
	return true;
}

/*
 * Tells a declaration from a clause by its first word and what follows. Asking whether every word is a type would
 * load the kernel's types for `BEGIN`.
 */
static bool at_declaration(struct parser *parser)
{
	const char *start = parser->lexer.at, *end = skip_word(start), *description_end = skip_description(start);
	if (!is_word_start(*start) || memchr(start, ':', description_end - start))
		return false;
	AUTO_FREE char *word = xstrndup(start, end - start);
	char next = *skip_blanks(description_end);
	if (text_equal(word, "__attribute__") || text_equal(word, "__extension__"))
		return true;
	if (is_specifier_keyword(word) || text_equal(word, "translator") || text_equal(word, "provider"))
		return end == description_end ? next && !strchr(",/", next) : next == ';' || is_word_start(next);
	if (end + strspn(end, "*") != description_end && !(*end == '*' && next == ';'))
		return false;
	return next && !strchr(",/{", next) && at_type(parser);
}

/* program: (declaration | clause | ";")* */
bool parse_program(struct lang *lang, const struct source *source)
{
	struct parser parser = parser_at(lang, source, 0);
	bool is_empty = true;
	while (lexer_skip_space(&parser.lexer)) {
		is_empty = false;
		if (consume_character(&parser, ';'))
			continue;
		struct parser probe = parser; /* Looking ahead may read a token, which a description must not lose. */
		if (!(at_declaration(&probe) ? parse_declaration(&parser) : parse_clause(&parser)))
			return false;
	}
	if (is_empty && !lang->host->options.empty)
		report(lang, (struct span){ source, source->size }, "D_EMPTY", "empty D program translation unit");
	return !lang->error;
}

bool parse_library_declaration(struct lang *lang, const struct source *source, uint32_t offset)
{
	struct parser parser = parser_at(lang, source, offset);
	bool ok = enter(&parser) && parse_declaration(&parser);
	leave(&parser);
	return ok;
}
