/* Threads that work behind a main loop. */
#pragma once

#include <pthread.h>
#include <signal.h>

/* Starts a thread with signals blocked, so that it takes none from the main loop. Returns an errno, or 0. */
int helper_thread_start(void *(*run)(void *), void *argument, pthread_t *out);
/* Asks the scheduler to wake the calling thread on time. It needs no privilege, and gives no larger share of the CPU.
 */
void helper_thread_be_prompt(void);
/* The same, and with a higher priority where that is allowed. */
void helper_thread_be_urgent(void);
