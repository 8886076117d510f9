/* A program or a process, with its libraries: what the checks of program/ look at. */
#pragma once

#include "command/doctor/binary.h"

struct program {
	const struct binary *file; /* Never a script: that gives way to its interpreter. */
	struct string_list scripts;
	VEC(const struct binary *) libraries;
	struct string_list missing; /* The names of libraries that were not found. */
	struct string_list broken;  /* Why those that were found could not be read. */

	/* For a running process. */
	pid_t pid; /* Else 0. */
	pid_t tracer;
	bool is_translated; /* By Rosetta. */
	bool makes_code;    /* It has executable memory that no file backs. */
};

/* Finds a program as a shell would, or in the current folder, and follows #! lines to the file that really runs. */
MUST_USE struct error *program_open(struct arena *arena, const struct host *host, const char *name, bool measure,
				    struct program *out);
/* Takes the result of binary_read(), and frees the error. */
void program_add_library(struct arena *arena, struct program *program, const struct binary *library,
			 struct error *error);
