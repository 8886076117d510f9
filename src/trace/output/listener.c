#include "trace/output/listener.h"

#include <stdlib.h>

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
