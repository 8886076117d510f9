#include "profile/marks.h"

#include "base/text.h"

static struct error *add_patterns(struct marker *marker, const struct string_list *patterns, uint8_t mark)
{
	VEC_FOR (pattern, patterns) {
		AUTO_FREE regex_t *compiled = NEW(regex_t);
		int status = regcomp(compiled, *pattern, REG_EXTENDED);
		if (status != 0) {
			char reason[128];
			regerror(status, compiled, reason, sizeof(reason));
			return error_usage("'%s' is not a regular expression: %s", *pattern, reason);
		}
		VEC_PUSH(&marker->patterns, { .text = *pattern, .compiled = TAKE(compiled), .mark = mark });
	}
	return NULL;
}

struct error *marker_init(struct marker *marker, const struct transforms *transforms)
{
	*marker = (struct marker){ .transforms = transforms };
	TRY(add_patterns(marker, &transforms->focus, MARK_FOCUS));
	return add_patterns(marker, &transforms->ignore, MARK_IGNORE);
}

void marker_deinit(struct marker *marker)
{
	VEC_FOR (pattern, &marker->patterns) {
		regfree(pattern->compiled);
		free(pattern->compiled);
	}
	vec_deinit(&marker->patterns);
}

static bool matches(const regex_t *compiled, const char *text, const struct frame *frame)
{
	/* As in the viewer's search, a name such as f(int*) may be pasted as it is. */
	if (frame->kind != FRAME_STATE)
		return regexec(compiled, frame->name, 0, NULL, 0) == 0 || strstr(frame->name, text);
	/* Every wait has a state, so `lock` must not match [blocked], nor `run` [runnable]. */
	regmatch_t match;
	return text_equal(frame->name, text) || (regexec(compiled, frame->name, 1, &match, 0) == 0 &&
						 match.rm_so <= 1 && (size_t)match.rm_eo + 1 >= strlen(frame->name));
}

uint8_t marker_marks(const struct marker *marker, const struct frame *frame)
{
	const struct transforms *transforms = marker->transforms;
	if ((frame->kind == FRAME_INLINED && transforms->no_inline) ||
	    (frame->kind == FRAME_WAKER && transforms->no_wakers))
		return MARK_HIDDEN;
	uint8_t marks = frame->kind == FRAME_THREAD && transforms->no_threads ? MARK_HIDDEN : 0;
	VEC_FOR (pattern, &marker->patterns) {
		if (matches(pattern->compiled, pattern->text, frame))
			marks |= pattern->mark;
	}
	/* A waker's stack runs from its leaf, and ends in its thread's name, so it needs no frame kept for it. */
	if (frame->kind == FRAME_WAKER && transforms->hide_runtime && is_runtime_frame(frame->name))
		marks |= MARK_HIDDEN;
	/* What comes before a waker's frame is not its callers. */
	VEC_FOR (name, &transforms->skip_after)
		marks |= frame->kind != FRAME_WAKER && text_equal(*name, frame->name) ? MARK_NEW_ROOT : 0;
	return marks;
}

enum frame_role marks_role(const struct frame *frame, uint8_t marks)
{
	if (marks & MARK_NEW_ROOT)
		return ROLE_OWN;
	return frame->kind == FRAME_USER || frame->kind == FRAME_INLINED ? frame_role(frame->name) : ROLE_OTHER;
}
