/* Having a tracee make a system call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* For a thread that is stopped at the exit of a system call, and is so again afterwards. True if the call gave 0. */
bool tracee_call(pid_t tid, long number, const uint64_t arguments[3]);
