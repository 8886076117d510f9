#include "base/json.h"

#include <string.h>

/* Jansson's allocator takes no argument of ours, so this stands in for one while a document is read. */
static _Thread_local struct json_memory {
	struct arena *arena;
	size_t left;
	bool ran_out;
} memory;

static void *allocate(size_t size)
{
	memory.ran_out |= size > memory.left;
	if (memory.ran_out)
		return NULL;
	memory.left -= size;
	return arena_alloc(memory.arena, size);
}

static void leave_to_arena(UNUSED void *block)
{
}

struct error *json_read(struct arena *arena, const struct json_source *source, const json_t **out)
{
	memory = (struct json_memory){ .arena = arena, .left = source->most_memory };
	json_set_alloc_funcs(allocate, leave_to_arena);
	json_error_t failure;
	*out = json_load_callback(source->read, source->state, JSON_ALLOW_NUL, &failure);
	if (memory.ran_out)
		return error_new("the JSON needs more than the limit of %zu MiB of memory", source->most_memory >> 20);
	if (!*out)
		return error_new("line %zu: bad JSON: %s", source->lines_before + failure.line, failure.text);
	return NULL;
}

struct unread_text {
	const char *text;
	size_t size;
};

static size_t read_text(void *buffer, size_t size, void *state)
{
	struct unread_text *unread = state;
	size = MIN(size, unread->size);
	memcpy(buffer, unread->text, size);
	unread->text += size;
	unread->size -= size;
	return size;
}

struct error *json_read_text(struct arena *arena, const char *text, size_t size, const json_t **out)
{
	struct unread_text unread = { .text = text, .size = size };
	return json_read(arena, &(struct json_source){ .read = read_text, .state = &unread, .most_memory = SIZE_MAX },
			 out);
}

const char *json_text(const json_t *object, const char *key, const char *fallback)
{
	return json_string_value(json_object_get(object, key)) ?: fallback;
}

const json_t *json_item(const json_t *object, const char *key, size_t index)
{
	return json_array_get(json_object_get(object, key), index);
}
