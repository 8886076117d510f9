/* Messages and progress on stderr, each starting with the name that the program was called by. */
#pragma once

#include "base/notice.h"

enum { EXIT_USAGE = 2 };

struct console {
	struct notices notices;
	const char *name;
	bool quiet;
	bool verbose;
	bool is_terminal;
	bool showing_progress;
};

void console_init(struct console *console, const char *name);
/* Prints and frees the error, and returns the exit status that goes with it: 0 for NULL. */
int console_fail(struct console *console, struct error *error);
/* The exit status that reports a wait status, as a shell does. */
int exit_status_of(int wait_status);
