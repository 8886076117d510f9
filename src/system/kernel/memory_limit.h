/* How much memory there is for dowse. */
#pragma once

#include <stdint.h>

/* In bytes. Each is the lowest of the machine's, that of dowse's cgroup, and those of the cgroups above it. */
struct memory_limit {
	uint64_t total;
	uint64_t available; /* Now, without swapping. */
};

struct memory_limit memory_limit(void);
