/* The values in records and in the keys of aggregations, whose packing src/abi/record.h describes. */
#pragma once

#include "base/reader.h"
#include "trace/output/names.h"

struct value {
	const struct type *type;
	union {
		uint64_t integer;  /* Of a scalar. */
		const char *bytes; /* Of a string, float, array, struct or union. */
		const struct named_stack *stack;
		const struct name *name;
	};
	size_t size;	 /* Of `bytes`. A string's NUL is there, but not counted. */
	bool is_literal; /* It is the script's own text, so it may drive a terminal or a shell. */
};

struct value_list VEC_OF(struct value);

/* Reads a value as the kernel sent it. */
MUST_USE bool value_read(struct reader *reader, const struct type *type, struct names *names, struct value *out);
/* Reads `size` bytes and their padding. */
MUST_USE bool value_read_bytes(struct reader *reader, size_t size, const char **out);

/* A stored value is packed like a sent one, but each stack and symbol is a pointer to its name. */
void value_store(struct buf *out, const struct value *value);
/* Returns what follows it. */
const char *value_load(const char *stored, const struct type *type, struct value *out);

/* DTrace's order of keys. Both have one type. */
int value_compare(const struct value *a, const struct value *b);

static inline bool value_is_negative(const struct value *value)
{
	return type_is_integer(value->type) && value->type->is_signed && (int64_t)value->integer < 0;
}

/* Whether it is a string, or an array that holds just text and NULs. If so, gives the length of the text. */
bool value_is_text(const struct value *value, size_t *length);
long double float_from_bytes(const char *bytes, size_t size);
