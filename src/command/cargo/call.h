/* Running cargo, or a program that it built, to its end. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "system/process/utility.h"

struct call {
	struct string_list argv;      /* With a NULL after the last. The first is looked up in PATH. */
	struct string_list variables; /* NAME=VALUE, on top of dowse's own environment. */
	const char *folder;	      /* NULL for dowse's own. */
	struct buf *output;	      /* Gets its stdout. If this is NULL, that goes to stderr. */
	bool hide_errors;
};

/*
 * Any exit status but 0 is an error. The child's stdin is empty, since dowse's is meant for the profiled program.
 * Under sudo it runs as the invoking user, with that user's Rust toolchain.
 */
MUST_USE struct error *call_run(const struct call *call);
