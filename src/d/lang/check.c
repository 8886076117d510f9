/* The checker's dispatch, and the expressions that are about types: casts, sizeof and stringof. */
#include "d/lang/checker.h"

static struct expr *check_sizeof(struct checker *checker, const struct syntax *syntax)
{
	struct lang *lang = checker->lang;
	const struct type *type = syntax->type;
	const struct expr *operand = type ? NULL : check_raw(checker, syntax->operands[0]);
	if (!type && !operand)
		return NULL;
	if (operand && operand->kind == EXPR_MEMBER && operand->member.member->bit_width)
		return FAIL(lang, syntax->span, "D_SIZEOF_BITFIELD", "cannot apply sizeof to a bit-field");
	if (operand)
		type = translated_type(operand) ?: operand->type;
	if (!type_is_complete(type)) {
		report(lang, syntax->span, "D_SIZEOF_TYPE", "cannot apply sizeof to %s, whose size is unknown",
		       type_name(&lang->types, type));
		if (type_is_record(type))
			report_missing_btf(lang);
		return NULL;
	}
	bool is_literal = operand && syntax->operands[0]->kind == SYNTAX_STRING;
	return new_integer(checker, syntax->span, size_type(checker, syntax->span),
			   is_literal ? strlen(operand->string) + 1 : type_size(type));
}

const struct type *size_type(struct checker *checker, struct span span)
{
	const struct types *types = &checker->lang->types;
	return source_is_ilp32(checker->lang, span.source) ? types->long32[false] : types->integers[RANK_LONG][false];
}

static bool has_address(const struct type *type)
{
	return type_is_scalar(type) || is_addresslike(type);
}

static struct expr *with_span(struct expr *expr, struct span span)
{
	if (expr)
		expr->span = span;
	return expr;
}

static struct expr *check_stringof(struct checker *checker, const struct syntax *syntax)
{
	struct expr *operand = check_value(checker, syntax->operands[0]);
	if (operand && !has_address(operand->type))
		return FAIL(checker->lang, syntax->span, "D_STRINGOF_TYPE",
			    "cannot apply stringof to a value of type %s", type_text(checker, operand));
	return with_span(convert(checker, operand, checker->lang->types.string), syntax->span);
}

static struct expr *check_cast(struct checker *checker, const struct syntax *syntax)
{
	const struct type *type = syntax->type;
	struct expr *operand = check_value(checker, syntax->operands[0]);
	if (!operand || !require_computable(checker, operand))
		return NULL;
	bool is_valid = type_is_scalar(type) || type->kind == TYPE_STRING
				? has_address(operand->type)
				: type->kind == TYPE_VOID || type_same(type, operand->type);
	if (!is_valid)
		return FAIL(checker->lang, syntax->span, "D_CAST_INVAL", "invalid cast expression: \"%s\" to \"%s\"",
			    type_text(checker, operand), type_name(&checker->lang->types, type));
	/* It stays even if it keeps the type: it cuts an int that has overflowed, and ends a bit-field's promotion. */
	if (type_is_integer(type) && type->rank != RANK_BOOL && type_is_integer(operand->type) &&
	    operand->kind != EXPR_INTEGER)
		return with_span(new_operation(checker, EXPR_CAST, type, operand), syntax->span);
	return with_span(convert(checker, operand, type), syntax->span);
}

static struct expr *dispatch(struct checker *checker, const struct syntax *syntax)
{
	switch (syntax->kind) {
	case SYNTAX_INTEGER:
		return new_integer(checker, syntax->span, syntax->type, syntax->integer);
	case SYNTAX_STRING:
		return new_expr(checker, (struct expr){ EXPR_STRING, .type = checker->lang->types.string, syntax->span,
							.string = syntax->text });
	case SYNTAX_NAME:
		return check_name(checker, syntax);
	case SYNTAX_AGGREGATION:
		return check_aggregation_name(checker, syntax);
	case SYNTAX_CALL:
		return check_call(checker, syntax);
	case SYNTAX_SUBSCRIPT:
		if (is_aggregation_syntax(syntax))
			return FAIL(checker->lang, syntax->span, "D_OP_DYN",
				    "the values in an aggregation cannot be read");
		return has_keys(checker, syntax) ? check_name(checker, syntax) : check_index(checker, syntax);
	case SYNTAX_DOT:
	case SYNTAX_ARROW:
		return check_member(checker, syntax);
	case SYNTAX_UNARY:
	case SYNTAX_PLUS:
		return check_unary(checker, syntax);
	case SYNTAX_DEREF:
		return check_deref(checker, syntax);
	case SYNTAX_ADDRESS:
		return check_address(checker, syntax);
	case SYNTAX_SIZEOF:
		return check_sizeof(checker, syntax);
	case SYNTAX_OFFSETOF:
		return check_offsetof(checker, syntax);
	case SYNTAX_STRINGOF:
		return check_stringof(checker, syntax);
	case SYNTAX_CAST:
		return check_cast(checker, syntax);
	case SYNTAX_XLATE:
		return translate(checker, syntax->span, syntax->type, check_value(checker, syntax->operands[0]));
	case SYNTAX_PREFIX:
	case SYNTAX_POSTFIX:
		return check_increment(checker, syntax);
	case SYNTAX_BINARY:
		return check_binary(checker, syntax);
	case SYNTAX_ASSIGN:
		return check_assign(checker, syntax);
	case SYNTAX_MODIFY:
		return check_modify(checker, syntax);
	case SYNTAX_COMMA:
		return check_comma(checker, syntax);
	case SYNTAX_CONDITIONAL:
		return check_conditional(checker, syntax);
	}
	return NULL;
}

struct expr *check_raw(struct checker *checker, const struct syntax *syntax)
{
	/* The parser has limited each expression, but inlines stack them. */
	if (checker->depth > 2 * NESTING_MAX)
		return FAIL(checker->lang, syntax->span, "D_NESTING", "inlines and translators are nested too deeply");
	checker->depth++;
	struct expr *expr = dispatch(checker, syntax);
	checker->depth--;
	return checker->lang->error ? NULL : expr;
}

struct expr *as_value(struct checker *checker, struct expr *expr)
{
	if (!expr)
		return NULL;
	if (expr->type->kind == TYPE_FUNCTION)
		return address_of(checker, expr);
	if (type_is_integer(expr->type) && expr->type->rank == RANK_INT128)
		return FAIL(checker->lang, expr->span, "D_OP_INT", "D cannot compute with a 128-bit integer");
	const struct type *translated = translated_type(expr);
	return translated && type_is_record(translated) ? translation_build(checker, expr) : expr;
}

struct expr *check_value(struct checker *checker, const struct syntax *syntax)
{
	return as_value(checker, check_raw(checker, syntax));
}

bool check_values(struct checker *checker, struct syntax *const *syntaxes, size_t count, struct expr_list *out)
{
	for (size_t i = 0; i < count; i++) {
		struct expr *value = check_value(checker, syntaxes[i]);
		if (!value)
			return false;
		ARENA_PUSH(&checker->lang->arena, out, value);
	}
	return true;
}

bool require_computable(struct checker *checker, const struct expr *expr)
{
	if (is_action_call(expr))
		return FAIL(checker->lang, expr->span, "D_OP_ACT", "%s( ) must be a statement of its own",
			    expr->call.builtin->name);
	if (translated_type(expr) || as_aggregation(checker, expr))
		return FAIL(checker->lang, expr->span, "D_OP_DYN", "a value of type %s cannot be used here",
			    type_text(checker, expr));
	return true;
}
