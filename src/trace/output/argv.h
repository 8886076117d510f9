/* What printargv() prints: a command line that a shell would split into the same arguments. */
#pragma once

#include "base/buf.h"
#include "base/reader.h"

/* Reads a struct argument_list and what follows it. False if that is malformed. */
MUST_USE bool argv_add_command_line(struct buf *out, struct reader *data);
