/*
 * The main loop of every command that records, and the one rule for what ends it.
 *
 *	run_init(), then run_launch() or run_attach() for each target
 *	... attach probes, and run_watch() their descriptors ...
 *	run_catch_signals(), run_release(), run_loop()
 *	... stop recording ...
 *	run_end_commands(), run_deinit()
 *
 * A run ends when all its targets have, when its duration is over, or at a signal. Where a command was launched, the
 * first signal is the command's to act on, and only a second ends the run.
 */
#pragma once

#include <poll.h>

#include "system/process/interrupt.h"
#include "system/process/launch.h"

struct run_options {
	uint64_t duration_ns;	   /* 0 for no limit. */
	bool ends_at_first_signal; /* Whatever was launched, as dtrace(1) does. */
	bool can_be_stuck;	   /* On its output. Once a signal should have ended it, another kills dowse. */
};

struct run_target {
	struct target *target;
	bool is_launched;
	bool has_ended;
	int wait_status; /* Of one that was launched. */
};

/* The fields before `interrupts` are for reading. */
struct run {
	struct run_options options;
	VEC(struct run_target) targets;
	VEC(pid_t) ended;    /* In that order. */
	uint64_t elapsed_ns; /* Since run_release(). */
	bool was_signalled;
	bool is_over;

	struct interrupts *interrupts;
	VEC(struct pollfd) fds;
	uint64_t start_ns; /* 0 until the targets are released. */
	uint64_t echoes_until_ns;
	int signal_to_forward;
};

/* What is done while the run lasts. */
struct run_work {
	/* How long the next turn can wait, unless a watched descriptor becomes readable. */
	uint64_t (*patience_ns)(struct run_work *work);
	/* Never blocks for long. May call run_stop(). */
	MUST_USE struct error *(*turn)(struct run_work *work);
};

void run_init(struct run *run, const struct run_options *options);
/* A command that still runs is ended as by run_end_commands(). */
void run_deinit(struct run *run);

MUST_USE struct error *run_launch(struct run *run, const struct launch_options *options);
MUST_USE struct error *run_attach(struct run *run, pid_t pid);

/* Watching a descriptor again, or -1, does nothing. */
void run_watch(struct run *run, int fd);
/* Whether it was readable when this turn began. */
bool run_is_ready(const struct run *run, int fd);

/* After the last launch, so that a command inherits the signals that were being ignored. */
MUST_USE struct error *run_catch_signals(struct run *run);
/* Lets the commands run, and starts the clock. */
MUST_USE struct error *run_release(struct run *run);
MUST_USE struct error *run_loop(struct run *run, struct run_work *work);
void run_stop(struct run *run);

/* Sends SIGTERM to the commands that outlast the run, and SIGKILL after two seconds or at a further signal. */
void run_end_commands(struct run *run);
/* The first command's wait status, if it ended during the run. */
MUST_USE bool run_command_status(const struct run *run, int *out);
