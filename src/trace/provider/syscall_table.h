/* Linux's system calls. */
#pragma once

#include <stddef.h>

enum { SYSCALL_ABSENT = -1 };

struct system_call {
	const char *name;
	int number;	       /* On this architecture, or SYSCALL_ABSENT. */
	const char *arguments; /* Their types, separated by ", ". */
};

/* By name. */
extern const struct system_call system_calls[];
extern const size_t system_call_count;
