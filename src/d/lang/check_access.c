/* Reaching into objects: members, elements, and what pointers point at. */
#include "d/lang/checker.h"

static void offer_members(struct suggestion *suggestion, const struct type *type)
{
	VEC_FOR (member, type_members(type)) {
		if (*member->name)
			suggestion_offer(suggestion, member->name);
		else if (type_is_record(member->type))
			offer_members(suggestion, member->type);
	}
}

void *no_member(struct checker *checker, struct span span, const char *tag, const struct type *type, const char *name)
{
	struct suggestion suggestion = { .name = name };
	offer_members(&suggestion, type);
	report(checker->lang, span, tag, "%s is not a member of %s", name, type_name(&checker->lang->types, type));
	report_suggestion(checker->lang, &suggestion);
	return NULL;
}

/* A pointer that is read from a process's memory points there too. */
static const struct type *loaded_type(struct checker *checker, const struct expr *pointer, const struct type *type)
{
	if (pointer && pointer->type->is_userland && type->kind == TYPE_POINTER && !type->is_userland)
		return type_pointer(&checker->lang->types, type->target, type->size, true);
	return type;
}

static struct expr *dereference(struct checker *checker, struct span span, struct expr *pointer)
{
	if (!pointer)
		return NULL;
	const struct type *target = pointer->type->target;
	if (target->kind == TYPE_VOID)
		return FAIL(checker->lang, span, "D_DEREF_VOID", "cannot dereference a pointer to void");
	if (target->kind == TYPE_FUNCTION)
		return FAIL(checker->lang, span, "D_DEREF_FUNC", "cannot dereference a pointer to a function");
	if (!type_is_complete(target)) {
		report(checker->lang, span, "D_OP_INCOMPLETE", "%s is not defined", target->original->name);
		scope_suggest(checker->lang, target->original->name);
		report_missing_btf(checker->lang);
		return NULL;
	}
	return new_expr(checker, (struct expr){ EXPR_DEREF, .type = loaded_type(checker, pointer, target), span,
						.operand = pointer });
}

/* An array in memory may be longer than its type says, so it is reached through a pointer. */
static struct expr *element(struct checker *checker, struct span span, struct expr *object, struct expr *index)
{
	struct types *types = &checker->lang->types;
	if (object->type->kind != TYPE_POINTER && !base_pointer(object)) {
		const struct type *type = object->type->kind == TYPE_STRING ? types->char_type : object->type->target;
		return new_expr(checker, (struct expr){ EXPR_INDEX, .type = type, span,
							.index = { object, convert(checker, index, types->int64) } });
	}
	struct expr *pointer = decay(checker, object);
	if (pointer && !is_null_constant(index))
		pointer = fold_binary(checker, span, OP_ADD, pointer, scale(checker, index, pointer->type));
	return dereference(checker, span, pointer);
}

struct expr *check_index(struct checker *checker, const struct syntax *syntax)
{
	struct expr *object = check_value(checker, syntax->operands[0]);
	struct expr *index = object ? check_value(checker, syntax->operands[1]) : NULL;
	if (!index)
		return NULL;
	if (syntax->count > 2)
		return FAIL(checker->lang, syntax->span, "D_ARR_BADREF",
			    "only an associative array takes several keys");
	if (type_is_integer(object->type) && is_addresslike(index->type))
		return element(checker, syntax->span, index, object);
	if (!is_addresslike(object->type))
		return FAIL(checker->lang, object->span, "D_DEREF_NONPTR", "a value of type %s has no elements",
			    type_text(checker, object));
	if (!type_is_integer(index->type))
		return incompatible(checker, syntax->span, object, "[ ]", index);
	return element(checker, syntax->span, object, index);
}

static struct expr *follow(struct checker *checker, struct span span, struct expr *pointer)
{
	if (translated_type(pointer))
		return translation_deref(checker, pointer, span);
	struct expr *zero = new_integer(checker, span, checker->lang->types.int_type, 0);
	return zero ? element(checker, span, pointer, zero) : NULL;
}

static bool can_follow(const struct expr *expr)
{
	return is_addresslike(translated_type(expr) ?: expr->type);
}

struct expr *check_deref(struct checker *checker, const struct syntax *syntax)
{
	struct expr *pointer = check_value(checker, syntax->operands[0]);
	if (pointer && !can_follow(pointer))
		return FAIL(checker->lang, syntax->span, "D_DEREF_NONPTR", "cannot dereference a value of type %s",
			    type_text(checker, pointer));
	return pointer ? follow(checker, syntax->span, pointer) : NULL;
}

static struct expr *select_member(struct checker *checker, const struct syntax *syntax, struct expr *object)
{
	const struct member *member;
	do {
		member = type_find_member(object->type, syntax->text);
		if (!member)
			return no_member(checker, syntax->span, "D_TYPE_MEMBER", object->type, syntax->text);
		const struct type *type = loaded_type(checker, base_pointer(object), member->type);
		object = new_expr(checker, (struct expr){ EXPR_MEMBER, .type = type, syntax->span,
							  .member = { object, member } });
	} while (object && !*member->name);
	return object;
}

struct expr *check_member(struct checker *checker, const struct syntax *syntax)
{
	struct lang *lang = checker->lang;
	struct expr *object = check_raw(checker, syntax->operands[0]);
	if (!object)
		return NULL;
	bool is_arrow = syntax->kind == SYNTAX_ARROW;
	const struct type *type = translated_type(object) ?: object->type;
	if (is_arrow && type->kind != TYPE_POINTER && type->kind != TYPE_ARRAY) {
		report(lang, syntax->span, "D_OP_PTR", "operator -> requires a pointer, not %s",
		       type_name(&lang->types, type));
		if (type_is_record(type))
			report_hint(lang, "did you mean '.%s'?", syntax->text);
		return NULL;
	}
	if (!type_is_record(is_arrow ? type->target : type)) {
		report(lang, syntax->span, "D_OP_SOU", "operator %s requires a struct or union, not %s",
		       is_arrow ? "->" : ".", type_name(&lang->types, is_arrow ? type->target : type));
		if (!is_arrow && type->kind == TYPE_POINTER)
			report_hint(lang, "did you mean '->%s'?", syntax->text);
		return NULL;
	}
	if (translated_type(object))
		return translation_member(checker, object, syntax->span, syntax->text);
	if (is_arrow)
		object = follow(checker, syntax->span, object);
	return object ? select_member(checker, syntax, object) : NULL;
}

struct expr *check_address(struct checker *checker, const struct syntax *syntax)
{
	struct lang *lang = checker->lang;
	struct expr *object = check_raw(checker, syntax->operands[0]);
	if (!object)
		return NULL;
	if (uncut(checker, object)->kind == EXPR_VARIABLE || translated_type(object) ||
	    as_aggregation(checker, object) ||
	    (object->kind == EXPR_BUILTIN && object->call.builtin->kind == BUILTIN_VARIABLE))
		return FAIL(lang, syntax->span, "D_ADDROF_VAR", "cannot take the address of a D variable");
	if (!is_lvalue(syntax->operands[0], object))
		return FAIL(lang, syntax->span, "D_ADDROF_LVAL", "operator & requires an object in memory");
	if (object->kind == EXPR_MEMBER && object->member.member->bit_width)
		return FAIL(lang, syntax->span, "D_ADDROF_BITFIELD", "cannot take the address of a bit-field");
	return address_of(checker, object);
}

struct expr *check_offsetof(struct checker *checker, const struct syntax *syntax)
{
	struct lang *lang = checker->lang;
	const struct type *type = syntax->type;
	if (!type_is_record(type) || !type_is_complete(type)) {
		report(lang, syntax->span, "D_OFFSETOF_TYPE", "offsetof requires a complete struct or union, not %s",
		       type_name(&lang->types, type));
		report_missing_btf(lang);
		return NULL;
	}
	uint64_t bits = 0;
	const struct member *member;
	do {
		member = type_find_member(type, syntax->text);
		if (!member)
			return no_member(checker, syntax->span, "D_UNKNOWN", type, syntax->text);
		bits += member->bit_offset;
		type = member->type;
	} while (!*member->name);
	if (member->bit_width)
		return FAIL(lang, syntax->span, "D_OFFSETOF_BITFIELD", "cannot take the offset of a bit-field");
	/* DTrace gives it the type of a plain constant, and formats are written to suit. */
	return new_integer(checker, syntax->span, bits / 8 <= INT32_MAX ? lang->types.int_type : lang->types.int64,
			   bits / 8);
}
