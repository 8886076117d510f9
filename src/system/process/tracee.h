/* What the users of ptrace share. A tracee belongs to the thread that seized it, and is let go when that one ends. */
#pragma once

#include <sys/ptrace.h>
#include <sys/types.h>
#include <sys/user.h>

#include "base/error.h"

enum stop_kind {
	STOP_ENDED,   /* No stop: the thread is a zombie, until tracee_reap(). */
	STOP_SIGNAL,  /* It is about to get `signal`. */
	STOP_SYSCALL, /* At the entry or exit of a system call. */
	STOP_JOB,     /* By SIGSTOP or Ctrl-Z. */
	STOP_PAUSED,  /* By PTRACE_INTERRUPT, or as a new tracee. */
	STOP_EXEC,
	STOP_EVENT, /* Another PTRACE_EVENT_. */
};

struct tracee_stop {
	pid_t tid;
	enum stop_kind kind;
	int signal;    /* With STOP_ENDED, the one that killed it, or 0. */
	int exit_code; /* With STOP_ENDED. */
};

/* `options` are PTRACE_O_ flags. The error gives the likely cause of a refusal. */
MUST_USE struct error *tracee_seize(pid_t tid, unsigned options);
/*
 * The next stop of `tid`, or for 0 of any of the calling thread's tracees. False if there is no such tracee, or if none
 * has stopped and `block` is false. The stop is not consumed: it comes again until the tracee is resumed or reaped, and
 * if dowse is killed at this moment, the kernel still delivers the signal.
 */
MUST_USE bool tracee_wait(pid_t tid, bool block, struct tracee_stop *out);
/* Goes on by PTRACE_CONT, _SYSCALL, _SINGLESTEP or _DETACH, with the stop's signal. A stopped job stays stopped. */
void tracee_resume(const struct tracee_stop *stop, int request);
void tracee_reap(pid_t tid);

/* Both fail for a thread that has been killed, and for a 32-bit one. */
MUST_USE bool tracee_get_registers(pid_t tid, struct user_regs_struct *out);
MUST_USE bool tracee_set_registers(pid_t tid, const struct user_regs_struct *registers);
