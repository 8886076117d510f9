/* How a system call's arguments are best shown, so that one clause of D can print any call. */
#pragma once

#include <stdint.h>

#include "trace/provider/syscall_table.h"

/* A letter for each argument, the first in the lowest byte, and one for the result in the highest: see
 * docs/providers.md. */
uint64_t syscall_kinds(const struct system_call *call);
