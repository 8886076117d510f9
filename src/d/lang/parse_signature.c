/* Types that come as text from dowse itself: the signatures of built-ins, and the types of probes' arguments. */
#include "d/lang/parser.h"

static struct parser parser_of(struct lang *lang, const char *text)
{
	text = arena_strdup(&lang->arena, text);
	struct source source = { SOURCE_TYPE_NAME, text, text, strlen(text) };
	return parser_at(lang, arena_copy(&lang->arena, &source, sizeof(source)), 0);
}

static bool expect_end(struct parser *parser)
{
	return peek(parser)->kind == TOKEN_END || syntax_error(parser, "the end of the type");
}

const struct type *parse_type_text(struct lang *lang, const char *text)
{
	struct parser parser = parser_of(lang, text);
	const struct type *type = parse_type_name(&parser);
	return type && expect_end(&parser) ? type : NULL;
}

/* "@" | specifiers "*"* */
static bool parse_simple_type(struct parser *parser, const struct type **out)
{
	struct specifiers specifiers;
	*out = NULL;
	if (peek(parser)->kind == TOKEN_AGGREGATION) {
		advance(parser);
		return true;
	}
	return parse_specifiers(parser, &specifiers) && (*out = parse_pointers(parser, &specifiers));
}

/* "..." | type | "[" type "]" */
static bool parse_signature_parameter(struct parser *parser, struct signature *signature)
{
	signature->is_variadic = consume(parser, "...");
	if (signature->is_variadic)
		return true;
	bool is_optional = consume(parser, "[");
	const struct type *type;
	if (!parse_simple_type(parser, &type))
		return false;
	if (type && type->kind == TYPE_VOID)
		return true;
	ARENA_PUSH(&parser->lang->arena, &signature->parameters, type);
	signature->required += !is_optional;
	return !is_optional || expect(parser, "]");
}

/* signature: type ("(" parameters? ")" | "[" parameters "]")? */
const struct signature *parse_signature(struct lang *lang, const char *text)
{
	struct parser parser = parser_of(lang, text);
	struct signature *signature = ARENA_NEW(&lang->arena, struct signature);
	if (!parse_simple_type(&parser, &signature->result))
		return NULL;
	const char *closer = consume(&parser, "(") ? ")" : consume(&parser, "[") ? "]" : NULL;
	if (closer && !consume(&parser, closer)) {
		do {
			if (!parse_signature_parameter(&parser, signature))
				return NULL;
		} while (consume(&parser, ","));
		if (!expect(&parser, closer))
			return NULL;
	}
	return expect_end(&parser) ? signature : NULL;
}
