/* A target is a pidfd, which tells of its end. One that is held past its exec is the calling thread's tracee. */
#include "system/process/launch.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>

#include "system/kernel/privilege.h"
#include "system/process/launch_steps.h"
#include "system/process/proc.h"
#include "system/process/tracee.h"

struct target {
	pid_t pid;
	int pidfd;
	bool is_held;
	enum launch_hold hold;
	struct gated_child child;
};

static struct target *target_new(void)
{
	struct target *target = NEW(struct target);
	target->pidfd = target->child.gate = -1;
	return target;
}

static struct error *watch_for_exit(struct target *target, pid_t pid)
{
	target->pid = pid;
	target->pidfd = syscall(SYS_pidfd_open, pid, 0);
	if (target->pidfd >= 0)
		return NULL;
	int code = errno;
	pid_t process = pid > 0 ? thread_process(pid) : 0;
	if (process && process != pid)
		return error_new("failed to grab pid %d: it is a thread of pid %d", pid, process);
	return error_errno(code, "failed to grab pid %d", pid);
}

struct error *target_advance(struct target *target, enum launch_hold hold)
{
	if (!target->is_held || target->hold != HOLD_BEFORE_EXEC || hold == HOLD_BEFORE_EXEC)
		return NULL;
	TRY(error_wrap(privilege_check_ptrace(), "cannot hold %s", target->child.path));
	target->hold = hold;
	return hold == HOLD_AT_EXEC ? hold_child_at_exec(&target->child) : hold_child(&target->child);
}

static struct error *launch(struct target *target, const struct launch_options *options)
{
	target->hold = HOLD_BEFORE_EXEC;
	TRY(gated_fork(options, &target->child));
	target->is_held = true;
	TRY(watch_for_exit(target, target->child.process.pid));
	return target_advance(target, options->hold);
}

static struct error *keep_unless(struct error *error, struct target *target, struct target **out)
{
	if (error)
		target_close(target);
	else
		*out = target;
	return error;
}

struct error *target_launch(const struct launch_options *options, struct target **out)
{
	TRY(proc_check());
	struct target *target = target_new();
	return keep_unless(launch(target, options), target, out);
}

struct error *target_attach(pid_t pid, struct target **out)
{
	TRY(proc_check());
	struct target *target = target_new();
	return keep_unless(watch_for_exit(target, pid), target, out);
}

pid_t target_pid(const struct target *target)
{
	return target->pid;
}

int target_fd(const struct target *target)
{
	return target->pidfd;
}

struct error *target_release(struct target *target)
{
	if (!target->is_held)
		return NULL;
	target->is_held = false;
	if (target->hold == HOLD_BEFORE_EXEC)
		gated_open_gate(&target->child);
	else
		ptrace(PTRACE_DETACH, target->pid, 0, 0L);
	return target->hold == HOLD_AT_LIBRARIES ? NULL : gated_exec_result(&target->child);
}

int target_reap(struct target *target)
{
	return child_wait(&target->child.process);
}

void target_signal(struct target *target, int signal)
{
	syscall(SYS_pidfd_send_signal, target->pidfd, signal, NULL, 0);
}

void target_close(struct target *target)
{
	if (!target)
		return;
	child_kill(&target->child.process);
	close_at_scope_end(&target->pidfd);
	gated_deinit(&target->child);
	free(target);
}
