/* D text for the arguments of tools' scripts. */
#pragma once

#include "command/tool/tool.h"

/* An argument of trunc() that keeps everything. */
#define ALL_STACKS "0x7fffffffffffffff"

/* Makes $1 and $2 from FUNCTION, MODULE:FUNCTION, or MODULE`FUNCTION as stacks print it. */
void tool_split_function(struct arena *arena, const char *pattern, struct tool_script *out);
/* How many stacks trunc() is to keep. */
const char *tool_stack_count(const struct tool_flags *flags, struct arena *arena);
/* A further key, for a tool that otherwise merges all threads. */
const char *tool_thread_key(const struct tool_flags *flags);
/* A module field that matches the file of this name. */
const char *tool_module_glob(struct arena *arena, const char *name);
