/*
 * The samplers that drive a system's own tool: xctrace and dtrace. Portable.
 *
 * Both tools can launch a program, but neither leaves it alone: `dtrace -c` splits arguments at spaces and runs the
 * program as root, and `xctrace --launch` hides its exit status and mixes messages into its output. So dowse starts the
 * program itself, stopped before its first instruction, has the tool attach, and lets go when the tool is recording.
 */
#pragma once

#include "sampler/sampler.h"
#include "system/process/child.h"

struct system_run {
	const struct sampler_options *options;
	struct sampling_result *result;
	struct arena arena;
	struct pid_list pids; /* The command's, or those of -p. Empty for the whole system. */
	/* In a private folder that goes when the run ends. The first two get the tool's stdout and stderr. */
	const char *output;
	const char *messages;
	const char *folder;
	struct child listener; /* A second process that the driver may start. It is killed at the end. */
};

struct system_driver {
	const char *name;
	/* Gives the words of the command that records until its targets end or it gets SIGINT. */
	struct error *(*prepare)(struct system_run *run, struct string_list *words);
	bool (*is_recording)(struct system_run *run);
	/* Fills in the recording, after the tool has ended. */
	struct error *(*read)(struct system_run *run);
};

MUST_USE struct error *system_record(const struct system_driver *driver, const struct sampler_options *options,
				     struct sampling_result *result);

/* Starts the command with dowse's streams and environment. It runs when it gets SIGCONT. */
MUST_USE struct error *system_launch_stopped(const struct sampler_options *options, struct child *out);

/* DTRACE, or else "dtrace". */
const char *dtrace_program(void);
