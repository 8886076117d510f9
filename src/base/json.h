/* Reading JSON. Jansson's getters take NULL and values of the wrong type, so a path into a document needs no checks. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/error.h"

struct json_source {
	json_load_callback_t read;
	void *state;
	size_t lines_before; /* For messages. */
	size_t most_memory;  /* A parsed document is ten or more times its text. */
};

/* The document lives in the arena. Only read it, and do not release it. */
MUST_USE struct error *json_read(struct arena *arena, const struct json_source *source, const json_t **out);
MUST_USE struct error *json_read_text(struct arena *arena, const char *text, size_t size, const json_t **out);

/* `fallback` if the object has no such string. */
const char *json_text(const json_t *object, const char *key, const char *fallback);
/* NULL past the end, and if the object has no such list. */
const json_t *json_item(const json_t *object, const char *key, size_t index);
