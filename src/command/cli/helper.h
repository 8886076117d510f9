/* The programs that help with a result: the user's filter, and the browser. Under sudo they run as the user. */
#pragma once

#include "base/notice.h"
#include "profile/profile.h"

/* Pipes the stacks, as folded text, through a shell command. `out` is initialised and empty. */
MUST_USE struct error *helper_filter(const char *command, const struct profile *profile, struct notices *notices,
				     struct profile *out);
/* Hands the file to $BROWSER or the desktop, and does not wait for a browser to close. */
MUST_USE struct error *helper_open(const char *path);
