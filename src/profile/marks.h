/* What the transforms make of one frame. */
#pragma once

#include <regex.h>

#include "binary/future/hiding.h"
#include "profile/transform.h"

enum {
	MARK_FOCUS = 1 << 0,
	MARK_IGNORE = 1 << 1,
	MARK_NEW_ROOT = 1 << 2,
	MARK_HIDDEN = 1 << 3,
};

/* The longest run of frames whose repetition counts as recursion. */
enum { LONGEST_CYCLE = 32 };

struct mark_pattern {
	const char *text;
	regex_t *compiled;
	uint8_t mark;
};

struct marker {
	const struct transforms *transforms;
	VEC(struct mark_pattern) patterns;
};

/* It needs marker_deinit() even if it fails. */
MUST_USE struct error *marker_init(struct marker *marker, const struct transforms *transforms);
void marker_deinit(struct marker *marker);

uint8_t marker_marks(const struct marker *marker, const struct frame *frame);
/* For hide_runtime. */
enum frame_role marks_role(const struct frame *frame, uint8_t marks);

/* `marks` are those of all the stack's frames. */
static inline bool marks_keep_stack(const struct transforms *transforms, uint8_t marks)
{
	return !(marks & MARK_IGNORE) && (!transforms->focus.count || marks & MARK_FOCUS);
}
