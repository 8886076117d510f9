/* The parts of --root that differ between systems: sudo.c has Linux's, and command/port/sudo.c the others'. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* A file that only its maker and root can open. */
struct sudo_file {
	int fd;
	char *path;
};

MUST_USE struct error *sudo_file_open(struct sudo_file *out);
void sudo_file_close(struct sudo_file *file);

/* The absolute path of dowse's own executable. */
MUST_USE struct error *sudo_find_self(struct arena *arena, const char **out);
void sudo_clear_environment(void);
