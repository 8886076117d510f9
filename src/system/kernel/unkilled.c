#include "system/kernel/unkilled.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_SIZE = 64 << 10 };

struct call {
	int (*function)(void *argument);
	void *argument;
	int result;
};

static int run_call(void *argument)
{
	struct call *call = argument;
	setpgid(0, 0); /* A shell kills a job's whole group. */
	call->result = call->function(call->argument);
	return 0;
}

int call_unkilled(int (*function)(void *argument), void *argument)
{
	_Alignas(16) char stack[STACK_SIZE];
	struct call call = { .function = function, .argument = argument, .result = -EINTR };
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	const pid_t pid = clone(run_call, stack + sizeof(stack), CLONE_VM | CLONE_FILES | CLONE_VFORK, &call);
	if (pid > 0)
		waitpid(pid, NULL, __WALL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	/* At the limit on processes, probes must still come and go. */
	return pid > 0 ? call.result : function(argument);
}
