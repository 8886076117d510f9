#include "system/process/tracee.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "system/kernel/privilege.h"
#include "system/process/proc.h"

/* With PTRACE_O_TRACESYSGOOD. It is no real signal, so none is sent if dowse dies during such a stop. */
enum { SYSCALL_TRAP = SIGTRAP | 0x80 };

struct error *tracee_seize(pid_t tid, unsigned options)
{
	if (ptrace(PTRACE_SEIZE, tid, 0, (long)(options | PTRACE_O_TRACESYSGOOD)) == 0)
		return NULL;
	struct error *error = error_errno(errno, "cannot ptrace pid %d", tid);
	if (error->code == ESRCH)
		return error;
	if (!is_live_thread(tid, tid)) {
		/* For a zombie the kernel says EPERM, which would send the user looking for a privilege. */
		error_free(error);
		return error_errno(ESRCH, "cannot ptrace pid %d", tid);
	}
	pid_t tracer = status_number(tid, "TracerPid", 10);
	if (tracer)
		return error_hint(error, "Pid %d traces it already, and a process can have only one tracer.", tracer);
	return privilege_explain_ptrace(error);
}

static enum stop_kind kind_of_stop(int signal, int event)
{
	if (event == PTRACE_EVENT_STOP)
		return signal == SIGTRAP ? STOP_PAUSED : STOP_JOB;
	if (event != 0)
		return event == PTRACE_EVENT_EXEC ? STOP_EXEC : STOP_EVENT;
	return signal == SYSCALL_TRAP ? STOP_SYSCALL : STOP_SIGNAL;
}

bool tracee_wait(pid_t tid, bool block, struct tracee_stop *out)
{
	siginfo_t info = { 0 };
	int flags = WEXITED | WNOWAIT | __WALL | __WNOTHREAD | (block ? 0 : WNOHANG);
	if (TEMP_FAILURE_RETRY(waitid(tid ? P_PID : P_ALL, tid, &info, flags)) < 0 || info.si_pid == 0)
		return false;
	*out = (struct tracee_stop){ .tid = info.si_pid, .kind = STOP_ENDED };
	if (info.si_code == CLD_EXITED) {
		out->exit_code = info.si_status;
		return true;
	}
	out->signal = info.si_status & 0xff;
	if (info.si_code != CLD_KILLED && info.si_code != CLD_DUMPED)
		out->kind = kind_of_stop(out->signal, info.si_status >> 8);
	/* Until this one is consumed, the kernel refuses requests for a thread that took its leader's id. */
	if (out->kind == STOP_EXEC)
		waitid(P_PID, out->tid, &info, WSTOPPED | WNOHANG | __WALL | __WNOTHREAD);
	return true;
}

void tracee_resume(const struct tracee_stop *stop, int request)
{
	if (stop->kind == STOP_JOB && request != PTRACE_DETACH)
		request = PTRACE_LISTEN;
	ptrace(request, stop->tid, 0, (long)(stop->kind == STOP_SIGNAL ? stop->signal : 0));
}

void tracee_reap(pid_t tid)
{
	waitpid(tid, NULL, WNOHANG | __WALL | __WNOTHREAD);
}

bool tracee_get_registers(pid_t tid, struct user_regs_struct *out)
{
	struct iovec set = { out, sizeof(*out) };
	return ptrace(PTRACE_GETREGSET, tid, (long)NT_PRSTATUS, &set) == 0 && set.iov_len == sizeof(*out);
}

bool tracee_set_registers(pid_t tid, const struct user_regs_struct *registers)
{
	struct iovec set = { (void *)registers, sizeof(*registers) };
	return ptrace(PTRACE_SETREGSET, tid, (long)NT_PRSTATUS, &set) == 0;
}
