/* Which frames of a Rust program only carry control to its own code. Portable. */
#pragma once

#include <stdbool.h>

/*
 * Whether a demangled function is plumbing: start-up, catch_unwind, closure shims, the polls of Pin and Box, or an
 * executor's scheduler. Work that a program asks of std or tokio, such as Mutex::lock, is not.
 */
bool is_runtime_frame(const char *name);
