/*
 * Starting a program and holding it until its probes are live, and learning when a process ends.
 *
 *	target_launch(), or target_attach() for one that runs already
 *	... read its mappings, attach probes ...
 *	target_release()
 *	when target_fd() is readable: target_reap()
 *	target_close()
 *
 * A program that is held dies with dowse, even on kill -9. One that was released carries on as if never traced.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

struct target;

enum launch_hold {
	HOLD_AT_LIBRARIES, /* Its libraries are mapped, and none of their code or its own has run. */
	HOLD_AT_EXEC,	   /* Its next system call, as a tracepoint sees them, is its execve(). */
	HOLD_BEFORE_EXEC,  /* Still a copy of dowse. The only hold that needs no ptrace, and keeps setuid working. */
};

struct launch_options {
	char *const *argv; /* Ends in NULL. The first is looked up in PATH. */
	enum launch_hold hold;
	/* Changes to dowse's own, in order: "NAME=VALUE" sets, and "NAME" removes. May be NULL. */
	const struct string_list *environment;
	const char *folder;    /* Where it starts, and where a relative path to it starts. NULL for dowse's own. */
	bool as_invoking_user; /* Under sudo, run it as the user who called sudo. */
};

/* Splits -c's text as a shell would, by blanks, quotes and backslashes, but expands nothing. `out` ends in NULL. */
MUST_USE struct error *launch_split_words(struct arena *arena, const char *command, char ***out);
/* Looks `name` up as execvp() would, and says exactly what is wrong if it cannot be run. Free `out`. */
MUST_USE struct error *launch_find_program(const char *name, char **out);

/* The program gets dowse's streams and environment, with no signal blocked. A failure leaves no child. */
MUST_USE struct error *target_launch(const struct launch_options *options, struct target **out);
/* Runs a program that is at HOLD_BEFORE_EXEC on to another hold. Does nothing to any other target. */
MUST_USE struct error *target_advance(struct target *target, enum launch_hold hold);
/* Only watches for the end of the process, and never stops it. */
MUST_USE struct error *target_attach(pid_t pid, struct target **out);
pid_t target_pid(const struct target *target);
/* Lets a held program run. For the thread that launched it. An exec that was still to come may fail here. */
MUST_USE struct error *target_release(struct target *target);

/* Readable once the process has ended. */
int target_fd(const struct target *target);
/* Waits for a launched program to end, and gives its status as waitpid() does. For any other, 0. */
int target_reap(struct target *target);

/* Does nothing once the process has ended, even if its pid has been reused. */
void target_signal(struct target *target, int signal);
/* Kills and reaps a launched program that has not ended, as dtrace(1) does. Accepts NULL. */
void target_close(struct target *target);
