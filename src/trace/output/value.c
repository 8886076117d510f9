#include "trace/output/value.h"

#include <ctype.h>

enum { WORD = 8 };

bool value_read_bytes(struct reader *reader, size_t size, const char **out)
{
	*out = (const char *)reader->at;
	return reader_skip(reader, align_up(size, WORD));
}

static bool read_opaque(struct reader *reader, struct names *names, struct value *out)
{
	enum type_kind kind = out->type->kind;
	uint64_t mapping_id = 0;
	uint64_t word;
	bool has_mapping_id = kind == TYPE_USYMBOL || kind == TYPE_UMODULE || kind == TYPE_UADDR;
	if ((has_mapping_id && !read_u64(reader, &mapping_id)) || !read_u64(reader, &word))
		return false;
	if (type_is_stack(out->type))
		out->stack = names_stack(names, word);
	else
		out->name = names_symbol(names, kind, mapping_id, word);
	return true;
}

bool value_read(struct reader *reader, const struct type *type, struct names *names, struct value *out)
{
	*out = (struct value){ .type = type };
	if (type_is_scalar(type))
		return read_u64(reader, &out->integer);
	if (type_is_opaque(type))
		return read_opaque(reader, names, out);
	bool is_string = type->kind == TYPE_STRING;
	out->size = is_string ? strnlen((const char *)reader->at, reader_left(reader)) : type_size(type);
	return value_read_bytes(reader, out->size + is_string, &out->bytes);
}

static bool is_one_word(const struct type *type)
{
	return type_is_scalar(type) || type_is_opaque(type);
}

static size_t stored_size(const struct value *value)
{
	return align_up(value->size + (value->type->kind == TYPE_STRING), WORD);
}

void value_store(struct buf *out, const struct value *value)
{
	if (is_one_word(value->type)) {
		buf_add(out, &value->integer, WORD);
		return;
	}
	buf_add(out, value->bytes, value->size);
	buf_repeat(out, '\0', stored_size(value) - value->size);
}

const char *value_load(const char *stored, const struct type *type, struct value *out)
{
	*out = (struct value){ .type = type };
	if (is_one_word(type)) {
		memcpy(&out->integer, stored, WORD);
		return stored + WORD;
	}
	out->bytes = stored;
	out->size = type->kind == TYPE_STRING ? strlen(stored) : type_size(type);
	return stored + stored_size(out);
}

int value_compare(const struct value *a, const struct value *b)
{
	/* As unsigned whatever the type, so negative keys come last. */
	if (type_is_scalar(a->type))
		return COMPARE(a->integer, b->integer);
	if (type_is_stack(a->type))
		return named_stack_compare(a->stack, b->stack);
	if (type_is_opaque(a->type))
		return strcmp(a->name->text, b->name->text);
	int order = memcmp(a->bytes, b->bytes, MIN(a->size, b->size));
	return order ? order : COMPARE(a->size, b->size);
}

bool value_is_text(const struct value *value, size_t *length)
{
	*length = value->size;
	if (value->type->kind == TYPE_STRING)
		return true;
	if (value->type->kind != TYPE_ARRAY || !type_is_char(value->type->target))
		return false;
	*length = strnlen(value->bytes, value->size);
	for (size_t i = 0; i < value->size; i++) {
		unsigned char byte = value->bytes[i];
		if (i < *length ? !isprint(byte) && !isspace(byte) : byte != 0)
			return false;
	}
	return true;
}

long double float_from_bytes(const char *bytes, size_t size)
{
	union {
		float narrow;
		double wide;
		long double widest;
	} number = { .widest = 0 };
	memcpy(&number, bytes, MIN(size, sizeof(number)));
	return size == sizeof(float) ? number.narrow : size == sizeof(double) ? number.wide : number.widest;
}
