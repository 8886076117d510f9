/* The shell command of a system() action. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/vec.h"

struct command {
	struct buf text;
	VEC(char *) variables; /* "NAME=VALUE" */
};

void command_deinit(struct command *command);

/* Makes what was added to the text from `start` on into data, which the shell does not interpret. */
void command_protect(struct command *command, size_t start);
/* Runs it with `output_fd` as its standard output, and waits for it. */
MUST_USE struct error *command_run(const struct command *command, int output_fd);
