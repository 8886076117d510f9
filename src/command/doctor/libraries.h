/* Finding a program's libraries as the loader would, but without running anything. */
#pragma once

#include "command/doctor/program.h"

/* Adds to a program that has its own file: the libraries, theirs too, and the names of those that were not found. */
void program_find_libraries(struct arena *arena, const struct host *host, struct program *program);
