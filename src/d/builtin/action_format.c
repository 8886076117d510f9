#include "d/builtin/action_format.h"

#include "d/lang/checker.h"

/* Pairs the conversions of a format with printf()'s values, or with the keys of printa()'s aggregations. */
struct matcher {
	struct checker *checker;
	struct call *call;
	struct span format_span;
	struct expr_list *values;     /* NULL for printa(). */
	const struct type_list *keys; /* NULL for printf(). */
	size_t next;
	size_t conversion; /* Counted from 1. */
};

static const struct type *next_type(const struct matcher *matcher)
{
	if (matcher->values)
		return matcher->next < matcher->values->count ? matcher->values->items[matcher->next]->type : NULL;
	return matcher->next < matcher->keys->count ? matcher->keys->items[matcher->next] : NULL;
}

static bool missing(const struct matcher *matcher, const char *tag, const char *what)
{
	return check_error(matcher->checker, matcher->call->span, tag,
			   "%s( ) prototype mismatch: conversion #%zu has no %s", matcher->call->builtin->name,
			   matcher->conversion, what);
}

static bool mismatch(const struct matcher *matcher, const char *tag, const struct format_item *item, const char *wanted)
{
	struct span span = matcher->values ? matcher->values->items[matcher->next]->span : matcher->format_span;
	return check_error(matcher->checker, span, tag,
			   "%s( ) %s #%zu has the type %s, but conversion #%zu (%%%s%c) needs %s",
			   matcher->call->builtin->name, matcher->values ? "argument" : "key",
			   matcher->next + (matcher->values ? 2 : 1),
			   type_name(&matcher->checker->lang->types, next_type(matcher)), matcher->conversion,
			   item->length, item->conversion, wanted);
}

/* As in DTrace, h, l and ll are not needed, but must be true of the value if they are given. */
static const char *wanted_integer(const struct lang *lang, const struct format_item *item, const struct type *type)
{
	static const struct {
		const char *length;
		uint32_t size;
		const char *names[3]; /* Unsigned, signed, either. */
	} lengths[] = {
		{ "h", 2, { "an unsigned short", "a short", "a short of either sign" } },
		{ "l", 8, { "an unsigned long", "a long", "a long of either sign" } },
		{ "ll", 8, { "an unsigned long long", "a long long", "a long long of either sign" } },
	};
	if (!type_is_integer(type))
		return "an integer";
	int sign = strchr("xX", item->conversion) ? 2 : strchr("di", item->conversion) != NULL;
	for (size_t i = 0; i < ARRAY_LEN(lengths); i++) {
		if (!text_equal(item->length, lengths[i].length))
			continue;
		bool has_size =
			type->size == lengths[i].size || (lang->host->options.ilp32 && type->size == 4 && i == 1);
		if (!has_size || (sign != 2 && sign != type->is_signed))
			return lengths[i].names[sign];
	}
	return NULL;
}

/* Returns NULL if the type suits the conversion, and otherwise what would. */
static const char *wanted(const struct lang *lang, const struct format_item *item, const struct type *type)
{
	bool is_address = type_is_scalar(type) || type->kind == TYPE_ARRAY;
	switch (item->conversion) {
	case 'a':
		return is_address || type->kind == TYPE_SYMBOL || type->kind == TYPE_MODULE
			       ? NULL
			       : "a kernel address or symbol";
	case 'A':
		return is_address || type->kind >= TYPE_USYMBOL ? NULL : "a user address or symbol";
	case 'p':
		return is_address ? NULL : "a pointer or an integer";
	case 'k':
		return type_is_stack(type) ? NULL : "a stack";
	case 's':
	case 'S':
		if (type->kind == TYPE_STRING || is_char_array(type))
			return NULL;
		return type_is_scalar(type) ? "a string: use stringof() or copyinstr()" : "a string";
	case 'T':
	case 'Y':
		return type_is_integer(type) && type->size == 8 ? NULL : "a 64-bit time in nanoseconds";
	case 'c':
	case 'C':
		return type_is_integer(type) ? NULL : "a character";
	default:
		if (strchr("eEfgG", item->conversion))
			return type->kind == TYPE_FLOAT ? NULL : "a floating-point value";
		return wanted_integer(lang, item, type);
	}
}

static struct expr *prepare(struct checker *checker, const struct format_item *item, struct expr *value)
{
	if (item->conversion == 's' || item->conversion == 'S')
		return convert(checker, value, checker->lang->types.string);
	value = decay(checker, value);
	return value && item->conversion == 'A' && type_is_scalar(value->type)
		       ? call_subroutine(checker, "uaddr", value)
		       : value;
}

static bool match_dynamic(struct matcher *matcher, const struct format_item *item)
{
	const struct type *type = next_type(matcher);
	if (!type)
		return missing(matcher, "D_PRINTF_DYN_PROTO", "argument for its *");
	if (!type_is_integer(type))
		return mismatch(matcher, "D_PRINTF_DYN_TYPE", item, "an integer for its *");
	if (matcher->values) {
		struct expr **value = &matcher->values->items[matcher->next];
		*value = convert(matcher->checker, *value, matcher->checker->lang->types.int_type);
	}
	matcher->next++;
	return true;
}

static bool match_aggregated(const struct matcher *matcher, const struct format_item *item)
{
	const char *name = matcher->call->builtin->name;
	if (matcher->values)
		return check_error(matcher->checker, matcher->format_span, "D_PRINTF_AGG_CONV",
				   "%%@ is for printa( ), not for %s( )", name);
	return strchr("aAdiopuxXTY", item->conversion) ||
	       check_error(matcher->checker, matcher->format_span, "D_PRINTF_ARG_TYPE",
			   "%s( ) conversion #%zu (%%@%c) does not suit an aggregation, whose values are integers",
			   name, matcher->conversion, item->conversion);
}

static bool match_item(struct matcher *matcher, const struct format_item *item)
{
	matcher->conversion++;
	if (((item->flags & FORMAT_DYNAMIC_WIDTH) && !match_dynamic(matcher, item)) ||
	    ((item->flags & FORMAT_DYNAMIC_PRECISION) && !match_dynamic(matcher, item)))
		return false;
	if (item->flags & FORMAT_AGGREGATION)
		return match_aggregated(matcher, item);
	const struct type *type = next_type(matcher);
	if (!type)
		return missing(matcher, "D_PRINTF_ARG_PROTO", matcher->values ? "value" : "key");
	const char *needed = wanted(matcher->checker->lang, item, type);
	if (needed)
		return mismatch(matcher, "D_PRINTF_ARG_TYPE", item, needed);
	if (matcher->values)
		matcher->values->items[matcher->next] =
			prepare(matcher->checker, item, matcher->values->items[matcher->next]);
	matcher->next++;
	return true;
}

static bool match_format(struct matcher *matcher, const char *text)
{
	struct lang *lang = matcher->checker->lang;
	const struct print_format **format = &matcher->call->action->format;
	struct error *error = format_parse(&lang->arena, text, lang->host->options.ilp32 ? 4 : 8, format);
	if (error) {
		report_host_error(lang, matcher->format_span, "D_SYNTAX", error);
		return false;
	}
	VEC_FOR (item, &(*format)->items) {
		if (item->conversion && !match_item(matcher, item))
			return false;
	}
	return true;
}

static bool require_text(struct checker *checker, const struct call *call)
{
	const struct expr *format = call->arguments.items[0];
	return format->kind != EXPR_STRING || *format->string ||
	       check_error(checker, format->span, "D_PRINTF_FMT_EMPTY", "%s( ) format string is empty",
			   call->builtin->name);
}

/* Here an empty format is allowed: it goes back to the first output file. */
bool check_freopen(struct checker *checker, struct call *call)
{
	struct expr_list *values = &call->arguments;
	const struct expr *format = values->items[0];
	if (format->kind != EXPR_STRING)
		return check_error(checker, format->span, "D_PRINTF_ARG_FMT",
				   "%s( ) argument #1 must be a string constant", call->builtin->name);
	*values = (struct expr_list){ values->items + 1, values->count - 1, values->count - 1 };
	struct matcher matcher = { checker, call, format->span, .values = values };
	if (!match_format(&matcher, format->string))
		return false;
	return matcher.next == values->count ||
	       check_error(checker, values->items[matcher.next]->span, "D_PRINTF_ARG_EXTRA",
			   "%s( ) prototype mismatch: the format takes only %zu argument%s", call->builtin->name,
			   matcher.next, plural(matcher.next));
}

bool check_printf(struct checker *checker, struct call *call)
{
	return require_text(checker, call) && check_freopen(checker, call);
}

bool take_aggregation(struct checker *checker, struct call *call, size_t index, const char *tag)
{
	const struct expr *argument = call->arguments.items[index];
	const struct aggregation *aggregation = as_aggregation(checker, argument);
	if (!aggregation)
		return check_error(checker, argument->span, tag, "%s( ) argument #%zu must be an aggregation, not %s",
				   call->builtin->name, index + 1, type_text(checker, argument));
	ARENA_PUSH(&checker->lang->arena, &call->action->aggregations, aggregation);
	return true;
}

static bool check_same_keys(struct checker *checker, struct span span, const struct aggregation *first,
			    const struct aggregation *other)
{
	struct types *types = &checker->lang->types;
	if (first->keys.count != other->keys.count)
		return check_error(checker, span, "D_PRINTA_AGGKEY",
				   "printa( ) cannot join @%s, with %zu key%s, and @%s, with %zu", first->name,
				   first->keys.count, plural(first->keys.count), other->name, other->keys.count);
	for (size_t i = 0; i < first->keys.count; i++) {
		const struct type *a = first->keys.items[i], *b = other->keys.items[i];
		if (a->kind != b->kind || (!type_is_scalar(a) && !type_same(a, b)))
			return check_error(
				checker, span, "D_PRINTA_AGGPROTO",
				"printa( ) cannot join @%s and @%s: key #%zu is %s in one and %s in the other",
				first->name, other->name, i + 1, type_name(types, a), type_name(types, b));
	}
	join_aggregations(checker->lang, first, other);
	return true;
}

bool check_printa(struct checker *checker, struct call *call)
{
	const struct expr *format = call->arguments.items[0];
	bool has_format = format->kind == EXPR_STRING;
	if (has_format && call->arguments.count == 1)
		return check_error(checker, call->span, "D_PRINTA_PROTO",
				   "printa( ) needs an aggregation after its format");
	for (size_t i = has_format; i < call->arguments.count; i++) {
		if (!take_aggregation(checker, call, i, "D_PRINTA_AGGARG") ||
		    !check_same_keys(checker, call->arguments.items[i]->span, call->action->aggregations.items[0],
				     *VEC_LAST(&call->action->aggregations)))
			return false;
	}
	struct matcher matcher = { checker, call, format->span, .keys = &call->action->aggregations.items[0]->keys };
	if (has_format && !(require_text(checker, call) && match_format(&matcher, format->string)))
		return false;
	call->arguments.count = 0;
	return true;
}
