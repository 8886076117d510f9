/*
 * The bytes of a profile, as they would be had nobody compressed them or saved them from an editor: gzip is undone,
 * marked UTF-16 becomes UTF-8, a byte order mark is dropped, and lone carriage returns become newlines. Unless it is
 * UTF-16, only a window of the input is in memory. It need not be seekable.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum {
	INPUT_HEAD_SIZE = 64 << 10, /* The least that input_peek() gives of a longer input. */
	INPUT_LONGEST_LINE = 16 << 20,
	INPUT_LARGEST_UTF16 = 1 << 30,
	/* Past the first INPUT_FREE_BYTES, gzip data may grow no more than INPUT_MOST_GROWTH times. */
	INPUT_FREE_BYTES = 64 << 20,
	INPUT_MOST_GROWTH = 500,
};

struct input;

/* Bytes inside the window, which the caller may change. They last until the next call that is given the input. */
struct span {
	char *data;
	size_t size;
};

/* `fd` stays open. Errors do not name the input. */
MUST_USE struct error *input_open(int fd, struct input **out);
void input_close(struct input **input);

/* Copies the start of the input, in whole lines if it has any, and leaves it unread. */
MUST_USE struct error *input_peek(struct input *input, struct buf *head);

/* Both give an empty span at the end. */
MUST_USE struct error *input_bytes(struct input *input, struct span *out);
/* Some whole lines, the last of them ending in a newline too. One that is too long is an error with the code E2BIG. */
MUST_USE struct error *input_lines(struct input *input, struct span *out);
/* The same, but they last as long as `memory`: an empty buffer, which is exchanged for the one that holds them. */
MUST_USE struct error *input_take_lines(struct input *input, struct buf *memory, struct span *out);
