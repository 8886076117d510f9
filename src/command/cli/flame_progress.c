/*
 * Progress on a terminal that the command writes to as well. An ordinary progress line would get in front of the
 * command's text, and erase its prompts. This one keeps to the right margin, and puts the cursor back. Portable.
 */
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "command/cli/flame_steps.h"

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"

enum { MARGIN_WIDTH = 28, COLUMNS_MIN = 2 * MARGIN_WIDTH };

static void draw(struct margin_progress *progress, const char *text)
{
	struct winsize window;
	/* A background job has no business on the screen, and nor have we while a shell or an editor runs there. */
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) < 0 || window.ws_col < COLUMNS_MIN ||
	    tcgetpgrp(STDERR_FILENO) != getpgrp())
		return;
	int length = MIN(strcspn(text, "("), MARGIN_WIDTH); /* The hint in brackets is left out. */
	fprintf(stderr, SAVE_CURSOR "\033[%dG%*.*s" RESTORE_CURSOR, window.ws_col - MARGIN_WIDTH, MARGIN_WIDTH, length,
		text);
	progress->is_showing = *text;
}

static void show(struct notices *notices, enum notice_kind kind, const char *message)
{
	struct margin_progress *progress = CONTAINER_OF(notices, struct margin_progress, notices);
	if (kind != NOTICE_PROGRESS || !*message) {
		if (progress->is_showing)
			draw(progress, "");
		notice(progress->console, kind, "%s", message);
	} else if (monotonic_ns() >= progress->next_draw_ns) {
		/* Seldom, since each line that the command ends meanwhile keeps its copy. */
		progress->next_draw_ns = monotonic_ns() + NS_PER_SECOND;
		draw(progress, message);
	}
}

void margin_progress_init(struct margin_progress *progress, struct notices *console)
{
	*progress = (struct margin_progress){ { show }, console, .next_draw_ns = monotonic_ns() + NS_PER_SECOND };
}
