#include "trace/output/listener.h"

#include <stdlib.h>
#include <string.h>

static const struct type integer_type = { .kind = TYPE_INTEGER,
					  .name = "int64_t",
					  .original = &integer_type,
					  .size = 8,
					  .rank = RANK_LONG,
					  .is_signed = true };
static const struct type string_type = { .kind = TYPE_STRING, .name = "string", .original = &string_type };
static const struct type stack_type = { .kind = TYPE_USTACK, .name = "ustack", .original = &stack_type, .size = 8 };

struct value value_of_integer(int64_t integer)
{
	return (struct value){ .type = &integer_type, .integer = integer };
}

struct value value_of_string(const char *text)
{
	return (struct value){ .type = &string_type, .bytes = text, .size = strlen(text) };
}

struct value value_of_stack(const struct named_stack *stack)
{
	return (struct value){ .type = &stack_type, .stack = stack };
}

void listener_print(struct listener *listener, const char *format, const struct value *values, size_t count)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	const struct print_format *parsed;
	if (format_parse(&arena, format, sizeof(void *), &parsed))
		abort(); /* The format is dowse's own. */
	listener->layout->printf(listener->page, parsed,
				 &(struct value_list){ .items = (struct value *)values, .count = count });
	stream_flush_if_full(&listener->page->stream);
}

struct array_reading {
	const struct variable *array;
	struct names *names;
	void (*visit)(void *context, const struct value_list *values);
	void *context;
	struct value_list values;
};

static bool add_value(struct array_reading *reading, const struct type *type, struct reader *reader)
{
	return value_read(reader, type, reading->names, VEC_PUSH(&reading->values, { 0 }));
}

/* In a variable, unlike in a record, a number takes only its own size. */
static bool add_stored(struct array_reading *reading, const struct type *type, const char *bytes)
{
	uint64_t word = 0;
	struct reader reader = reader_of(bytes, align_up(type_size(type), sizeof(word)));
	if (type_is_scalar(type)) {
		memcpy(&word, bytes, MIN(type_size(type), sizeof(word)));
		word = type_wrap(type, word);
		reader = reader_of(&word, sizeof(word));
	}
	return add_value(reading, type, &reader);
}

static void read_element(void *context, struct reader keys, const char *value)
{
	struct array_reading *reading = context;
	const struct type *type = reading->array->type;
	bool is_whole = true;
	reading->values.count = 0;
	if (type_is_record(type)) {
		VEC_FOR (member, type_members(type))
			is_whole &= add_stored(reading, member->type, value + member->bit_offset / 8);
	} else {
		is_whole = add_stored(reading, type, value);
	}
	VEC_FOR (key, &reading->array->keys)
		is_whole &= add_value(reading, *key, &keys);
	if (is_whole)
		reading->visit(reading->context, &reading->values);
}

struct error *listener_read_array(struct listener *listener, const char *name,
				  void (*visit)(void *context, const struct value_list *values), void *context)
{
	struct array_reading reading = { .array = session_find_array(listener->session, name),
					 .names = listener->page->names,
					 .visit = visit,
					 .context = context };
	if (!reading.array)
		return error_new("the script has no array named %s", name);
	struct error *error = session_read_array(listener->session, reading.array, read_element, &reading);
	vec_deinit(&reading.values);
	return error;
}
