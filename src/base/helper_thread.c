#include "base/helper_thread.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

enum { URGENT_NICENESS = -10 };

/* The kernel's struct sched_attr, whose header clashes with libc's. */
struct scheduling {
	uint32_t size;
	uint32_t policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t slice_ns;
	uint64_t deadline_ns;
	uint64_t period_ns;
};

int helper_thread_start(void *(*run)(void *), void *argument, pthread_t *out)
{
	sigset_t all;
	sigset_t before;
	sigfillset(&all);
	sigdelset(&all, SIGBUS); /* For binary/object/elf.c. */
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int code = pthread_create(out, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return code;
}

void helper_thread_be_prompt(void)
{
	prctl(PR_SET_TIMERSLACK, NS_PER_US);
	/* Since Linux 6.12, a thread that wakes with a shorter time slice takes the CPU from one with a longer. */
	struct scheduling scheduling = { 0 };
	if (syscall(SYS_sched_getattr, 0, &scheduling, sizeof(scheduling), 0) == 0 &&
	    scheduling.policy == SCHED_OTHER) {
		scheduling.slice_ns = 100 * NS_PER_US;
		syscall(SYS_sched_setattr, 0, &scheduling, 0);
	}
}

void helper_thread_be_urgent(void)
{
	if (getpriority(PRIO_PROCESS, gettid()) > URGENT_NICENESS)
		(void)setpriority(PRIO_PROCESS, gettid(), URGENT_NICENESS); /* Few users may. */
	helper_thread_be_prompt();
}
