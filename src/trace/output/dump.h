/* Memory laid out for reading: the hexadecimal dump of tracemem(), and the typed one of print(). */
#pragma once

#include "trace/output/value.h"

void dump_bytes(struct buf *out, const char *bytes, size_t size);
void dump_typed(struct buf *out, const struct value *value);

/* A value or a part of one, as print() sees it. */
struct part {
	const char *name; /* "" unless it is a member. */
	const struct type *type;
	const char *bytes; /* Where it starts. */
	size_t size;
	unsigned bit_shift; /* Of a bit-field within `bytes`. */
	unsigned bit_width; /* 0 unless it is a bit-field. */
};

/* The part may point into the value. */
struct part part_of_value(const struct value *value);
/* The members of a struct or union, or the elements of an array. */
size_t part_child_count(const struct part *part);
struct part part_child(const struct part *part, size_t index);

/* Whether it prints on one line without a name or a type, which rules out structs, unions and arrays of them. */
bool part_is_flat(const struct part *part);
void part_add_value(struct buf *out, const struct part *part);
