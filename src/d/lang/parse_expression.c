#include "d/lang/checker.h"
#include "d/lang/parser.h"

struct syntax_list VEC_OF(struct syntax *);

/* Makes a node that reaches from `start` to the last token taken. Fails if an operand is missing. */
static struct syntax *make(struct parser *parser, struct syntax node, struct span start, size_t count,
			   struct syntax *const *operands)
{
	struct arena *arena = &parser->lang->arena;
	for (size_t i = 0; i < count; i++) {
		if (!operands[i])
			return NULL;
		node.depth = MAX(node.depth, operands[i]->depth + 1);
	}
	/* A chain such as 1 + 1 + ... is parsed by a loop, but its tree is as deep as it is long. */
	if (node.depth > NESTING_MAX)
		return too_deep(parser->lang, parser->previous);
	if (!count_operations(parser, 1))
		return NULL;
	node.span = span_join(start, parser->previous);
	node.count = count;
	node.operands = count ? arena_copy(arena, operands, count * sizeof(*operands)) : NULL;
	return arena_copy(arena, &node, sizeof(node));
}

static struct syntax *make_leaf(struct parser *parser, struct syntax node, struct span start)
{
	return make(parser, node, start, 0, NULL);
}

static struct syntax *make_unary(struct parser *parser, struct syntax node, struct span start, struct syntax *operand)
{
	return make(parser, node, start, 1, &operand);
}

static struct syntax *make_binary(struct parser *parser, struct syntax node, struct syntax *left, struct syntax *right)
{
	return make(parser, node, left->span, 2, (struct syntax *[]){ left, right });
}

static struct syntax *nested(struct parser *parser, struct syntax *(*parse)(struct parser *parser))
{
	struct syntax *result = enter(parser) ? parse(parser) : NULL;
	leave(parser);
	return result;
}

/* After the opening parenthesis. */
static struct syntax *parse_parenthesized(struct parser *parser)
{
	struct span start = parser->previous;
	struct syntax *inner = nested(parser, parse_expression);
	if (!inner || !expect(parser, ")"))
		return NULL;
	inner->span = span_join(start, parser->previous);
	return inner;
}

/* arguments: assignment ("," assignment)* */
static bool parse_arguments(struct parser *parser, const char *closer, struct syntax_list *list)
{
	do {
		struct syntax *argument = nested(parser, parse_assignment);
		if (!argument)
			return false;
		VEC_PUSH(list, argument);
	} while (consume(parser, ","));
	return expect(parser, closer);
}

/* "offsetof" "(" type-name "," NAME ")" */
static struct syntax *parse_offsetof(struct parser *parser, struct span start)
{
	struct syntax node = { SYNTAX_OFFSETOF };
	bool ok = expect(parser, "(") && (node.type = parse_type_name(parser)) && expect(parser, ",") &&
		  (node.text = expect_word(parser)) && expect(parser, ")");
	return ok ? make_leaf(parser, node, start) : NULL;
}

/* "xlate" "<" type-name ">" "(" expression ")" */
static struct syntax *parse_xlate(struct parser *parser, struct span start)
{
	struct syntax node = { SYNTAX_XLATE };
	bool ok = expect(parser, "<") && (node.type = parse_type_name(parser)) && expect(parser, ">") &&
		  expect(parser, "(");
	return ok ? make_unary(parser, node, start, parse_parenthesized(parser)) : NULL;
}

/* ("self" | "this") "->" NAME, which becomes one name. */
static struct syntax *parse_scoped_name(struct parser *parser, struct token scope)
{
	const char *name = expect(parser, "->") ? expect_word(parser) : NULL;
	if (!name)
		return NULL;
	name = arena_printf(&parser->lang->arena, "%s->%s", scope.text, name);
	return make_leaf(parser, (struct syntax){ SYNTAX_NAME, .text = name }, scope.span);
}

static struct syntax *parse_name(struct parser *parser)
{
	struct span start = peek(parser)->span;
	if (consume(parser, "offsetof"))
		return parse_offsetof(parser, start);
	if (consume(parser, "xlate"))
		return parse_xlate(parser, start);
	if (looking_at(parser, "self") || looking_at(parser, "this"))
		return parse_scoped_name(parser, advance(parser));
	if (is_reserved(peek(parser)->text)) {
		syntax_error(parser, "an expression");
		if (looking_at(parser, "for") || looking_at(parser, "while") || looking_at(parser, "do"))
			report_hint(parser->lang, "D has no loops");
		else if (is_specifier_keyword(peek(parser)->text))
			report_hint(parser->lang, "declarations go outside clauses");
		return NULL;
	}
	const char *name = advance(parser).text;
	table_put(&parser->lang->value_names, name, parser->lang);
	return make_leaf(parser, (struct syntax){ SYNTAX_NAME, .text = name }, start);
}

/* As in C, neighbouring strings are one. */
static struct syntax *parse_string(struct parser *parser)
{
	struct span start = peek(parser)->span;
	AUTO_BUF struct buf text = { 0 };
	while (peek(parser)->kind == TOKEN_STRING)
		buf_puts(&text, advance(parser).text);
	return make_leaf(parser,
			 (struct syntax){ SYNTAX_STRING, .text = arena_strdup(&parser->lang->arena, buf_text(&text)) },
			 start);
}

/* primary: NAME | AGGREGATION | INTEGER | STRING+ | offsetof | xlate */
static struct syntax *parse_primary(struct parser *parser)
{
	struct token token = *peek(parser);
	switch (token.kind) {
	case TOKEN_NAME:
		return parse_name(parser);
	case TOKEN_STRING:
		return parse_string(parser);
	case TOKEN_AGGREGATION:
		advance(parser);
		return make_leaf(parser, (struct syntax){ SYNTAX_AGGREGATION, .text = token.text }, token.span);
	case TOKEN_INTEGER:
		advance(parser);
		return make_leaf(parser,
				 (struct syntax){ SYNTAX_INTEGER, .type = token.type, .integer = token.integer },
				 token.span);
	default:
		return syntax_error(parser, "an expression");
	}
}

static struct syntax *parse_call(struct parser *parser, const struct syntax *function)
{
	AUTO_VEC struct syntax_list arguments = { 0 };
	if (!consume(parser, ")") && !parse_arguments(parser, ")", &arguments))
		return NULL;
	if (function->kind != SYNTAX_NAME)
		return FAIL(parser->lang, function->span, "D_FUNC_IDENT", "only a function can be called");
	return make(parser, (struct syntax){ SYNTAX_CALL, .text = function->text }, function->span, arguments.count,
		    arguments.items);
}

static struct syntax *parse_subscript(struct parser *parser, struct syntax *object)
{
	AUTO_VEC struct syntax_list operands = { 0 };
	VEC_PUSH(&operands, object);
	if (!parse_arguments(parser, "]", &operands))
		return NULL;
	return make(parser, (struct syntax){ SYNTAX_SUBSCRIPT }, object->span, operands.count, operands.items);
}

static struct syntax *parse_member(struct parser *parser, enum syntax_kind kind, struct syntax *object)
{
	const char *name = expect_word(parser);
	return name ? make_unary(parser, (struct syntax){ kind, .text = name }, object->span, object) : NULL;
}

/* postfix: primary ("(" arguments? ")" | "[" arguments "]" | "." NAME | "->" NAME | "++" | "--")* */
static struct syntax *parse_postfixes(struct parser *parser, struct syntax *node)
{
	while (node) {
		if (consume(parser, "("))
			node = parse_call(parser, node);
		else if (consume(parser, "["))
			node = parse_subscript(parser, node);
		else if (consume(parser, "."))
			node = parse_member(parser, SYNTAX_DOT, node);
		else if (consume(parser, "->"))
			node = parse_member(parser, SYNTAX_ARROW, node);
		else if (consume(parser, "++"))
			node = make_unary(parser, (struct syntax){ SYNTAX_POSTFIX, OP_ADD }, node->span, node);
		else if (consume(parser, "--"))
			node = make_unary(parser, (struct syntax){ SYNTAX_POSTFIX, OP_SUBTRACT }, node->span, node);
		else
			break;
	}
	return node;
}

static struct syntax *parse_unary(struct parser *parser);

static const struct type *parse_closed_type(struct parser *parser)
{
	const struct type *type = parse_type_name(parser);
	return type && expect(parser, ")") ? type : NULL;
}

/* "sizeof" unary | "sizeof" "(" type-name ")" */
static struct syntax *parse_sizeof(struct parser *parser, struct span start)
{
	struct syntax node = { SYNTAX_SIZEOF };
	if (!consume(parser, "("))
		return make_unary(parser, node, start, nested(parser, parse_unary));
	if (!at_type(parser))
		return make_unary(parser, node, start, parse_postfixes(parser, parse_parenthesized(parser)));
	node.type = parse_closed_type(parser);
	return node.type ? make_leaf(parser, node, start) : NULL;
}

/* unary: postfix | PREFIX unary | "(" type-name ")" unary | sizeof */
static struct syntax *parse_unary(struct parser *parser)
{
	static const struct {
		const char *text;
		enum syntax_kind kind;
		enum operator_kind op;
	} prefixes[] = {
		{ "-", SYNTAX_UNARY, OP_NEGATE },
		{ "~", SYNTAX_UNARY, OP_COMPLEMENT },
		{ "!", SYNTAX_UNARY, OP_NOT },
		{ "+", SYNTAX_PLUS },
		{ "*", SYNTAX_DEREF },
		{ "&", SYNTAX_ADDRESS },
		{ "++", SYNTAX_PREFIX, OP_ADD },
		{ "--", SYNTAX_PREFIX, OP_SUBTRACT },
		{ "stringof", SYNTAX_STRINGOF },
	};
	struct span start = peek(parser)->span;
	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++) {
		if (consume(parser, prefixes[i].text))
			return make_unary(parser, (struct syntax){ prefixes[i].kind, prefixes[i].op }, start,
					  nested(parser, parse_unary));
	}
	if (consume(parser, "sizeof"))
		return parse_sizeof(parser, start);
	if (!consume(parser, "("))
		return parse_postfixes(parser, parse_primary(parser));
	if (!at_type(parser))
		return parse_postfixes(parser, parse_parenthesized(parser));
	const struct type *type = parse_closed_type(parser);
	if (!type)
		return NULL;
	return make_unary(parser, (struct syntax){ SYNTAX_CAST, .type = held_type(parser->lang, type) }, start,
			  nested(parser, parse_unary));
}

/* Higher binds more tightly. */
static const int precedences[] = {
	[OP_LOGICAL_OR] = 1, [OP_LOGICAL_XOR] = 2,   [OP_LOGICAL_AND] = 3, [OP_OR] = 4,		 [OP_XOR] = 5,
	[OP_AND] = 6,	     [OP_EQUAL] = 7,	     [OP_NOT_EQUAL] = 7,   [OP_LESS] = 8,	 [OP_LESS_EQUAL] = 8,
	[OP_GREATER] = 8,    [OP_GREATER_EQUAL] = 8, [OP_SHIFT_LEFT] = 9,  [OP_SHIFT_RIGHT] = 9, [OP_ADD] = 10,
	[OP_SUBTRACT] = 10,  [OP_MULTIPLY] = 11,     [OP_DIVIDE] = 11,	   [OP_REMAINDER] = 11,
};

/* Whether the next token is an operator from OP_ADD to `last`, followed by `suffix`. */
static bool at_operator(struct parser *parser, enum operator_kind last, const char *suffix, enum operator_kind *op)
{
	const struct token *token = peek(parser);
	for (*op = OP_ADD; token->kind == TOKEN_PUNCTUATOR && *op <= last; ++*op) {
		const char *text = operator_text(*op);
		if (*text == *token->text && text_starts_with(token->text, text) &&
		    text_equal(token->text + strlen(text), suffix))
			return true;
	}
	return false;
}

/* binary: unary (OPERATOR unary)*, by precedence */
static struct syntax *parse_binary(struct parser *parser, int lowest)
{
	struct syntax *left = parse_unary(parser);
	enum operator_kind op;
	while (left && at_operator(parser, OP_LOGICAL_XOR, "", &op) && precedences[op] >= lowest) {
		advance(parser);
		struct syntax *right = parse_binary(parser, precedences[op] + 1);
		left = make_binary(parser, (struct syntax){ SYNTAX_BINARY, op }, left, right);
	}
	return left;
}

/* conditional: binary ("?" expression ":" conditional)? */
static struct syntax *parse_conditional(struct parser *parser)
{
	struct syntax *operands[3] = { parse_binary(parser, 1) };
	if (!operands[0] || !consume(parser, "?"))
		return operands[0];
	operands[1] = nested(parser, parse_expression);
	if (!operands[1] || !expect(parser, ":"))
		return NULL;
	operands[2] = nested(parser, parse_conditional);
	return make(parser, (struct syntax){ SYNTAX_CONDITIONAL }, operands[0]->span, 3, operands);
}

/* assignment: conditional (("=" | OPERATOR "=") assignment)? */
struct syntax *parse_assignment(struct parser *parser)
{
	struct syntax *target = parse_conditional(parser);
	struct syntax node = { SYNTAX_MODIFY };
	if (!target)
		return NULL;
	if (looking_at(parser, "="))
		node.kind = SYNTAX_ASSIGN;
	else if (!at_operator(parser, OP_SHIFT_RIGHT, "=", &node.op))
		return target;
	advance(parser);
	return make_binary(parser, node, target, nested(parser, parse_assignment));
}

/* expression: assignment ("," assignment)* */
struct syntax *parse_expression(struct parser *parser)
{
	struct syntax *left = parse_assignment(parser);
	while (left && consume(parser, ","))
		left = make_binary(parser, (struct syntax){ SYNTAX_COMMA }, left, parse_assignment(parser));
	return left;
}

struct expr *parse_constant(struct parser *parser)
{
	struct syntax *syntax = nested(parser, parse_conditional);
	return syntax ? check_value(&(struct checker){ parser->lang }, syntax) : NULL;
}
