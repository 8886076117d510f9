/* When a process started. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* On the real-time clock, rounded down to a clock tick. 0 if it has gone. */
uint64_t process_start_ns(pid_t pid);
