/* Whether the kernel can be trusted to raise a USDT semaphore. */
#pragma once

#include "trace/provider/user/process_set.h"

/* False if it would change another word of the process in its place. */
bool semaphore_is_safe(struct process_sets *sets, pid_t pid, const struct module *module, uint64_t semaphore);
