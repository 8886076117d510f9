/* The parser's view of the token stream. */
#include "d/lang/parser.h"

#define TOKEN_SHOWN_MAX 80
/* The kernel verifies no more instructions than this. Saying so early saves a gigabyte of trees and code. */
#define OPERATIONS_MAX 1000000

struct parser parser_at(struct lang *lang, const struct source *source, uint32_t offset)
{
	return (struct parser){ lang, { lang, source, source->text + offset }, .previous = { source, offset } };
}

const struct token *peek(struct parser *parser)
{
	if (!parser->has_token)
		parser->token = lexer_next(&parser->lexer);
	parser->has_token = true;
	return &parser->token;
}

struct token advance(struct parser *parser)
{
	parser->previous = peek(parser)->span;
	parser->has_token = false;
	return parser->token;
}

bool looking_at(struct parser *parser, const char *text)
{
	const struct token *token = peek(parser);
	return (token->kind == TOKEN_PUNCTUATOR || token->kind == TOKEN_NAME) && *token->text == *text &&
	       text_equal(token->text, text);
}

bool consume(struct parser *parser, const char *text)
{
	if (!looking_at(parser, text))
		return false;
	advance(parser);
	return true;
}

void *syntax_error(struct parser *parser, const char *wanted)
{
	struct span span = peek(parser)->span;
	if (parser->token.kind == TOKEN_END) {
		struct span after = { span.source, parser->previous.offset + parser->previous.length };
		report(parser->lang, after, "D_SYNTAX", "syntax error near end of input");
	} else {
		report(parser->lang, span, "D_SYNTAX", "syntax error near \"%.*s\"",
		       (int)MIN(span.length, TOKEN_SHOWN_MAX), span.source->text + span.offset);
	}
	report_hint(parser->lang, "expected %s", wanted);
	return NULL;
}

bool expect(struct parser *parser, const char *text)
{
	return consume(parser, text) || syntax_error(parser, arena_printf(&parser->lang->arena, "'%s'", text));
}

const char *expect_word(struct parser *parser)
{
	return peek(parser)->kind == TOKEN_NAME ? advance(parser).text : syntax_error(parser, "a name");
}

bool is_reserved(const char *word)
{
	static const char *const words[] = { "break",  "case",	   "continue",	 "default",  "do",     "else",
					     "for",    "goto",	   "if",	 "offsetof", "return", "sizeof",
					     "switch", "stringof", "translator", "while",    "xlate" };
	for (size_t i = 0; i < ARRAY_LEN(words); i++) {
		if (*word == *words[i] && text_equal(word, words[i]))
			return true;
	}
	return is_specifier_keyword(word);
}

void *too_deep(struct lang *lang, struct span span)
{
	return FAIL(lang, span, "D_NESTING", "the program is nested more than %d deep", NESTING_MAX);
}

bool count_operations(struct parser *parser, size_t count)
{
	return (parser->lang->operation_count += count) <= OPERATIONS_MAX ||
	       FAIL(parser->lang, parser->previous, "D_PROGRAM_SIZE",
		    "the program is larger than the kernel can verify: it has over %d operations by here",
		    OPERATIONS_MAX);
}

bool enter(struct parser *parser)
{
	return ++parser->lang->parser_depth <= NESTING_MAX || too_deep(parser->lang, parser->previous);
}

void leave(struct parser *parser)
{
	parser->lang->parser_depth--;
}
