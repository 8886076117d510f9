/* The ptrace half of system/process/holder.h: from a trap to the moment when the new code is there and has not run. */
#pragma once

#include "system/process/holder.h"

/* Has the waiting thread stop as it leaves its trap. False if it is gone, or has a tracer already. */
MUST_USE bool follow_seize(const struct hold_request *request);

/* Returns when the process may go on. */
typedef void held_handler(void *context, const struct held *held);

/* For the thread that seized it, which must end afterwards: a tracee that has died is still its own. */
void follow_thread(const struct hold_request *request, held_handler *handle, void *context);
