/* How the runner tells dowse what cargo asked of it: through a nameless file that cargo's children inherit. */
#pragma once

#include <stdio.h>

#include "command/cargo/call.h"
#include "command/cargo/cargo.h"

struct runner {
	FILE *report;
	struct string_list variables; /* Those that are for the runner, and not for the program. */
};

/* Adds to cargo's words and variables what makes this program its runner. */
MUST_USE struct error *runner_install(struct arena *arena, const struct cargo_request *request, struct runner *runner,
				      struct call *cargo);
/* Once cargo has ended. */
MUST_USE struct error *runner_collect(struct arena *arena, const struct runner *runner, struct cargo_program *out);
void runner_deinit(struct runner *runner);

/* As cargo spells its settings in the environment: CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER. */
const char *cargo_variable(struct arena *arena, const char *table, const char *name, const char *key);
