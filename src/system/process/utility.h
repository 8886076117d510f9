/*
 * Running the system's own utilities. A utility has no input, and a process group of its own, so that Ctrl-C reaches it
 * only if dowse passes it on. Portable.
 */
#pragma once

#include "base/buf.h"
#include "base/vec.h"
#include "system/process/child.h"

/* Adds words to a list, and keeps a NULL after the last. NULL words are left out. */
#define WORDS_APPEND(arena, list, ...)                                                                                 \
	words_append(arena, list, (const char *[]){ __VA_ARGS__ }, ARRAY_LEN(((const char *[]){ __VA_ARGS__ })))
void words_append(struct arena *arena, struct string_list *list, const char *const *words, size_t count);

/* `argv` ends in NULL. Its first word is looked up in PATH, and then in the system's folders. */
MUST_USE struct error *utility_spawn(const char *const *argv, const int *output, const int *errors, struct child *out);

/* A utility whose stdout and stderr go to one pipe. */
struct utility {
	struct child child;
	int output;
};

MUST_USE struct error *utility_start(const char *const *argv, struct utility *out);
/* Waits for it, and gives what it wrote, without the last newline. Any status but 0 is an error that quotes that. */
MUST_USE struct error *utility_finish(struct utility *utility, struct buf *output);
MUST_USE struct error *utility_run(const char *const *argv, struct buf *output);

#define UTILITY_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })
