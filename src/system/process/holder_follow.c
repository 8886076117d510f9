#include "system/process/holder_follow.h"

#include "system/process/tracee.h"

enum {
	EVENTS = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK,
	STOPS_OF_ONE_CALL = 2,
	STOPS_OF_A_HANDLER = 64,
};

bool follow_seize(const struct hold_request *request)
{
	return ptrace(PTRACE_SEIZE, (pid_t)request->tid, 0, (long)EVENTS) == 0 &&
	       ptrace(PTRACE_INTERRUPT, (pid_t)request->tid, 0, 0L) == 0;
}

static pid_t event_message(pid_t tid)
{
	unsigned long message = 0;
	ptrace(PTRACE_GETEVENTMSG, tid, 0, &message);
	return message;
}

/* A fork gives way to a signal, and is made again after the handler. */
static bool will_be_restarted(pid_t tid)
{
	enum { ERESTARTNOINTR = 513 };
	struct __ptrace_syscall_info call = { 0 };
	return ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(call), &call) > 0 && call.op == PTRACE_SYSCALL_INFO_EXIT &&
	       call.exit.rval == -ERESTARTNOINTR;
}

/* Until the call has forked, exec'd or failed. Any tracee is waited for, as an exec can change the thread's id. */
static bool run_through_call(pid_t pid, struct tracee_stop *stop)
{
	const pid_t tid = stop->tid;
	for (int stops_left = STOPS_OF_ONE_CALL; stops_left > 0;) {
		tracee_resume(stop, PTRACE_SYSCALL);
		if (!tracee_wait(0, true, stop))
			return false;
		/* A new child can stop before its parent does. */
		if (stop->tid != tid && stop->tid != pid && !tracee_wait(tid, true, stop))
			return false;
		if (stop->kind == STOP_ENDED || stop->kind == STOP_EXEC || stop->kind == STOP_EVENT)
			return stop->kind != STOP_ENDED;
		if (stop->kind == STOP_SIGNAL || (stop->kind == STOP_SYSCALL && will_be_restarted(tid)))
			stops_left = STOPS_OF_A_HANDLER;
		else
			stops_left -= stop->kind == STOP_SYSCALL;
	}
	return true;
}

static void follow_child(pid_t pid, bool until_exec, held_handler *handle, void *context)
{
	struct tracee_stop stop;
	if (!tracee_wait(pid, true, &stop) || stop.kind == STOP_ENDED)
		return;
	handle(context, &(struct held){ .event = HELD_FORKED, .pid = pid });
	while (until_exec && stop.kind != STOP_EXEC && stop.kind != STOP_EVENT) {
		tracee_resume(&stop, PTRACE_CONT);
		if (!tracee_wait(pid, true, &stop) || stop.kind == STOP_ENDED)
			return;
	}
	if (stop.kind == STOP_EXEC)
		handle(context, &(struct held){ .event = HELD_EXECED, .pid = pid });
	tracee_resume(&stop, PTRACE_DETACH);
}

void follow_thread(const struct hold_request *request, held_handler *handle, void *context)
{
	const pid_t pid = request->cookie.pid, tid = request->tid;
	const enum hold_kind kind = request->cookie.kind;
	struct tracee_stop stop;
	if (!tracee_wait(tid, true, &stop) || stop.kind == STOP_ENDED ||
	    (kind != HOLD_LOAD && !run_through_call(pid, &stop)))
		return;
	if (kind == HOLD_LOAD)
		handle(context, &(struct held){ .event = HELD_LOADED, .pid = pid });
	if (stop.kind == STOP_EXEC)
		handle(context, &(struct held){ .event = HELD_EXECED, .pid = pid, .has_new_leader = tid != pid });
	pid_t child = stop.kind == STOP_EVENT ? event_message(stop.tid) : 0;
	tracee_resume(&stop, PTRACE_DETACH);
	if (child)
		follow_child(child, kind == HOLD_SPAWN, handle, context);
}
