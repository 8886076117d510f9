/* Strings, and making text from outside safe to show. */
#pragma once

#include <string.h>

#include "base/buf.h"

static inline bool text_equal(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix);
/* What follows the last slash. */
const char *path_basename(const char *path);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* Decodes one character and returns its length, or 0 if the bytes are not valid UTF-8. */
size_t utf8_decode(const char *text, size_t size, uint32_t *character);
void utf8_append(struct buf *out, uint32_t character);

/* Adds a name with control characters and invalid UTF-8 spelt \xNN, so that it cannot drive a terminal. */
void text_add_printable(struct buf *out, const char *text, size_t size);
/* The same, but newlines and tabs stay. */
void text_add_printable_lines(struct buf *out, const char *text, size_t size);
/* The same, but those two are \n and \t, and each character of `special` gets a backslash before it. */
void text_add_escaped(struct buf *out, const char *text, size_t size, const char *special);
/* Adds a quoted JSON string that is also safe inside an HTML script element. Invalid UTF-8 is spelt \xNN. */
void text_add_json(struct buf *out, const char *text, size_t size);

/* Finds the candidate that a misspelt name most likely means: set `name`, offer each candidate, then read `best`. */
struct suggestion {
	const char *name;
	const char *best; /* NULL if none is close. */
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
