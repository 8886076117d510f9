#include "profile/format/import.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "binary/symbol/demangle.h"

struct error *import_place_input_error(const struct import *import, struct error *error)
{
	return error && error->code == E2BIG ? error_wrap(error, "line %" PRIu64, import->line_number + 1) : error;
}

struct error *import_line(struct import *import, char **line)
{
	struct span *lines = &import->lines;
	for (;;) {
		if (!lines->size)
			TRY(import_place_input_error(import, input_lines(import->input, lines)));
		*line = lines->size ? lines->data : NULL;
		if (!*line)
			return NULL;
		size_t size = (char *)memchr(*line, '\n', lines->size) - *line;
		*lines = (struct span){ *line + size + 1, lines->size - size - 1 };
		import->line_number++;
		size = tidy_line(*line, size);
		if (strlen(*line) == size)
			return NULL;
		import_complain(import, "a line with a zero byte", *line);
	}
}

struct error *import_each_line(struct import *import, struct error *(*read)(void *state, char *line), void *state)
{
	for (;;) {
		char *line;
		TRY(import_line(import, &line));
		if (!line)
			return NULL;
		TRY(read(state, line));
	}
}

struct error *import_each_block(struct import *import, size_t skip,
				struct error *(*read)(void *state, struct span block), void *state)
{
	for (;;) {
		struct span block;
		TRY(input_bytes(import->input, &block));
		if (!block.size)
			return NULL;
		size_t skipped = MIN(skip, block.size);
		skip -= skipped;
		TRY(read(state, (struct span){ block.data + skipped, block.size - skipped }));
	}
}

bool import_choose(struct import *import, const char *name)
{
	enum { MOST_LISTED = 20 };
	const char *wanted = import->options->event;
	if (!import->chosen && (!wanted || text_equal(wanted, name)))
		import->chosen = profile_string(import->profile, name);
	if (import->chosen && text_equal(import->chosen, name))
		return true;
	if (import->passed_over.entries.count < MOST_LISTED)
		table_put(&import->passed_over, name, NULL);
	return false;
}

void import_complain_at(struct import *import, uint64_t line_number, const char *problem, const char *line)
{
	enum { SHOWN = 60 };
	if (++import->complaints > IMPORT_COMPLAINTS_SHOWN)
		return;
	line = skip_blanks(line);
	notice(import->options->notices, NOTICE_WARNING, "%s: line %" PRIu64 ": skipped %s: %.*s%s", import->name,
	       line_number, problem, SHOWN, line, strnlen(line, SHOWN + 1) > SHOWN ? "..." : "");
}

void import_complain(struct import *import, const char *problem, const char *line)
{
	import_complain_at(import, import->line_number, problem, line);
}

struct error *import_error(const struct import *import, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	AUTO_FREE char *message = xvasprintf(format, arguments);
	va_end(arguments);
	if (!import->line_number)
		return error_new("%s", message);
	return error_new("line %" PRIu64 ": %s", import->line_number, message);
}

struct error *import_ambiguous_number(const struct import *import, const char *number)
{
	int length = strspn(number, "+0123456789,");
	return import_error(import,
			    "the comma in %.*s may mark thousands or decimals\n"
			    "Say which, with --decimal-mark=point or --decimal-mark=comma.",
			    length, number);
}

void import_assume_unit(struct import *import)
{
	if (import->options->unit)
		import->scale = profile_name_unit(import->profile, import->options->unit);
}

struct profile_sample import_amount(const struct import *import, double amount)
{
	bool counts = import->profile->unit == UNIT_SAMPLES && amount == floor(amount) && amount <= LARGEST_NUMBER;
	return (struct profile_sample){ .weight = amount * import->scale, .count = counts ? (uint64_t)amount : 0 };
}

static const char *plain_name(struct import *import, const char *name)
{
	size_t length = strlen(name);
	bool added;
	struct table_entry *entry = table_insert(&import->plain_names, name, length, &added);
	if (added) {
		buf_resize(&import->scratch, 0);
		bool changed = demangle(&import->scratch, name, length) && import->scratch.size;
		entry->pointer = (void *)profile_string(import->profile, changed ? import->scratch.data : name);
	}
	return entry->pointer;
}

uint32_t import_frame(struct import *import, struct frame frame)
{
	AUTO_FREE char *stand_in = NULL;
	if (frame.name && *frame.name) {
		frame.name = plain_name(import, frame.name);
	} else if (!frame.module || !*frame.module) {
		frame.name = "[unknown]";
	} else if (frame.module[0] == '[') {
		frame.name = frame.module;
	} else {
		frame.name = stand_in = xasprintf("[%s]", path_basename(frame.module));
	}
	/* Most formats have only the name to tell a state by. */
	if (frame.kind == FRAME_USER || frame.kind == FRAME_STATE) {
		bool is_state = frame_state_of(frame.name) != STATE_NONE;
		frame.kind = is_state ? FRAME_STATE : FRAME_USER;
		import->profile->has_waits |= is_state;
	}
	return profile_frame(import->profile, &frame);
}

void import_add(struct import *import, uint32_t node, struct profile_sample sample)
{
	if (import->options->count_samples) {
		import->weight_read += sample.weight;
		sample.weight = (double)sample.count;
	}
	profile_add(import->profile, node, &sample);
}

struct error *import_check_whole(size_t size)
{
	return size > IMPORT_LARGEST_WHOLE
		       ? error_new("it is larger than the limit of %d GiB", IMPORT_LARGEST_WHOLE >> 30)
		       : NULL;
}

struct error *import_check_nodes(const struct profile *profile)
{
	if (profile->nodes.count > IMPORT_MOST_NODES)
		return error_new("the call tree has more than the limit of %d nodes", IMPORT_MOST_NODES);
	return NULL;
}

struct error *import_check_depth(const struct import *import, size_t depth)
{
	if (depth > IMPORT_DEEPEST_STACK)
		return import_error(import, "a stack is deeper than the limit of %d frames", IMPORT_DEEPEST_STACK);
	return NULL;
}

struct error *import_push(struct import *import, uint32_t frame)
{
	if (import->stack.count == IMPORT_DEEPEST_STACK)
		return import_check_depth(import, import->stack.count + 1);
	VEC_PUSH(&import->stack, frame);
	return NULL;
}

struct error *import_pop_stack(struct import *import, uint32_t base, enum stack_order order, uint32_t *node)
{
	const uint32_t *frames = import->stack.items;
	size_t depth = import->stack.count;
	import->stack.count = 0;
	TRY(import_check_nodes(import->profile));
	for (size_t i = 0; i < depth; i++)
		base = profile_child(import->profile, base, frames[order == ROOT_FIRST ? i : depth - 1 - i]);
	*node = base;
	return NULL;
}

struct error *import_add_stack(struct import *import, uint32_t base, enum stack_order order,
			       struct profile_sample sample)
{
	uint32_t node = base;
	TRY(import_pop_stack(import, base, order, &node));
	import_add(import, node, sample);
	return NULL;
}
