/* Every program and every copy of dowse that it starts is started here. Portable. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* A zeroed one has ended. */
struct child {
	pid_t pid;  /* 0 once it has been waited for. */
	int status; /* Then, as waitpid() gives it. */
};

/* /dev/null, as a stream. */
#define CHILD_NOWHERE (&(const int){ -1 })

struct child_options {
	const char *const *argv;	/* Ends in NULL. */
	const char *path;		/* NULL for argv[0]. One with no slash is looked up in PATH. */
	const char *const *environment; /* NULL for dowse's. */
	/* Descriptors for its standard streams. NULL for dowse's own. */
	const int *input, *output, *errors;
	/* So that it gets SIGINT only from dowse, and can catch it even where dowse was started with that ignored. */
	bool has_own_group;
	/*
	 * For a child that must first change its user or its folder, say. This is called in a fork of dowse, once the
	 * streams are in place, and does the exec itself. It returns only on failure, with errno set.
	 */
	void (*exec)(const struct child_options *options);
	const void *context;
};

/*
 * Starts a program, with no signal blocked and with SIGPIPE's default action. Like child_fork(), it returns 0 or the
 * errno that says why not, for the caller to word.
 */
MUST_USE int child_start(const struct child_options *options, struct child *out);
/*
 * Runs a function in a copy of dowse, which exits with its result. Only the calling thread is copied, so a lock that
 * another held stays held.
 */
MUST_USE int child_fork(int (*function)(void *argument), void *argument, struct child *out);

/* Never blocks. */
bool child_has_ended(struct child *child);
/* Gives the status. */
int child_wait(struct child *child);
/* Kills it, unless it has been waited for, and waits. */
void child_kill(struct child *child);

/* Runs a program to its end in dowse's place: signals to end are passed on, unless the terminal brings them to both. */
MUST_USE int child_run_in_foreground(const struct child_options *options, int *wait_status);

/* "it exited with status 1", or the like. NULL for success. */
MUST_USE struct error *child_status_error(int status);

/* Both ends are closed on exec. */
MUST_USE struct error *pipe_open(int *read_end, int *write_end);
