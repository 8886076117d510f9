/*
 * Undoing what a ptrace stop has done to the system call that the thread was in. On arm64 these do nothing: the call's
 * first argument is gone by the time that the thread stops.
 */
#pragma once

#include <sys/types.h>

#include "stack/spaces.h"

#ifdef __x86_64__
enum { CAN_MEND_CALLS = true };
#else
enum { CAN_MEND_CALLS = false };
#endif

/* Has the call go on when the thread does. `signal` is the one that it is about to get, or 0. */
void cut_call_mend(struct spaces *spaces, pid_t tid, int signal);
/*
 * If the thread is in a mended call, puts it back where that call was made, so that its stack can be walked.
 * cut_call_mend() must follow. False if it is a few instructions before or after, where its stack is of no use.
 */
MUST_USE bool cut_call_unwrap(pid_t tid);
