/* --root and --as-root, which mean the same in every command that records. Portable. */
#pragma once

#include "command/cli/options.h"

struct root_options {
	const char *sudo_flags;	 /* Not NULL with --root. */
	const char *environment; /* The file in which the dowse that called sudo has left its environment. */
	bool as_root;
};

extern const struct option_spec root_specs[];

/*
 * If root is wanted and lacking, runs the same command line under sudo, sets `is_done`, and gives the status to exit
 * with. Under that sudo, it takes back the environment. `subcommand` may be NULL, and `arguments` ends in NULL.
 */
MUST_USE struct error *root_acquire(const struct root_options *options, const char *subcommand, char *const *arguments,
				    bool *is_done, int *status);
