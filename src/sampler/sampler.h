/*
 * The ways of taking a profile, behind one interface. Portable.
 *
 * A sampler is one descriptor, and one row of the table in sampler.c, which is in order of preference. Those that dowse
 * runs itself share their main loop (sampler/live.h). Those that drive a system's tool share sampler/system.h.
 */
#pragma once

#include <sys/types.h>

#include "base/notice.h"
#include "profile/profile.h"
#include "record/recording.h"

enum sample_mode {
	SAMPLE_ON_CPU,	/* Weighed in samples. */
	SAMPLE_OFF_CPU, /* Weighed in nanoseconds. */
	SAMPLE_WALL,	/* Both together, in nanoseconds. */
	SAMPLE_PROBE,	/* One sample for each firing of `probe`. */
	SAMPLE_ASYNC,	/* The lives of a Rust program's tasks, in nanoseconds. */
};

enum { DEFAULT_FREQUENCY = 997, DEFAULT_MAX_DEPTH = 4096 };

struct pid_list VEC_OF(pid_t);

struct sampler_options {
	char *const *command;  /* Ends in NULL. NULL if there is none to run. */
	struct pid_list pids;  /* Running processes, instead of a command. */
	bool no_children;      /* Leave out all descendants of the command or of `pids`, present and future. */
	bool all;	       /* The whole system. A command or pids then only say when to stop. */
	bool as_invoking_user; /* Under sudo, run the command as the user who called it. */

	enum sample_mode mode;
	bool wakers; /* With the two modes that have waits: also take the stack that ends each blocked one. */
	const char *probe;
	unsigned frequency;   /* Samples a second. */
	unsigned max_depth;   /* User frames. */
	uint64_t duration_ns; /* 0 for no limit. */
	bool inlines;
	bool lines;
	struct notices *notices;
};

struct sampling_result {
	struct recording_sink *sinks; /* Set by the caller. They get the recording. */
	struct profile *profile; /* What they fold it into. A sampler that drives another tool imports into this. */
	uint64_t lost;		 /* Samples that never reached the profile. */
	uint64_t cut;		 /* Samples whose stacks end in [truncated]. */
	uint64_t elapsed_ns;
	uint64_t cpu_ns;    /* The CPU time that the kernel charged to the targets, sampled or not. 0 if unknown. */
	bool misses_kernel; /* Time spent in the kernel could not be sampled. */
	bool misses_short_threads; /* Nor could those that end within a period. */
	bool command_ended;	   /* By itself or by the user's signal, and not because the duration was over. */
	int wait_status;	   /* Of the command, as waitpid() gives it. */
	struct handover *handover;
};

struct sampler {
	const char *name;	 /* For --sampler. */
	const char *description; /* Fits "sampling with DESCRIPTION". */
	/* Says why it cannot do this job here, and the remedy. Quick, and leaves nothing behind. */
	MUST_USE struct error *(*check)(const struct sampler_options *options);
	/* Runs until the targets end, the duration is over, or a signal ends it. */
	MUST_USE struct error *(*record)(const struct sampler_options *options, struct sampling_result *result);
};

/* Fails if no sampler has that name. */
MUST_USE struct error *sampler_find(const char *name, const struct sampler **out);
/* Whether the sampler of that name, or for NULL the usual one, drives a tool that gives only a profile. */
bool sampler_is_another_tool(const char *name);
/* Records with the sampler called `name`; for NULL, with the best one that starts. */
MUST_USE struct error *sampler_record(const char *name, const struct sampler_options *options,
				      struct sampling_result *result);

/* For a sampler that cannot start, and has let no command run: the next one may try. NULL stays NULL. */
MUST_USE struct error *sampling_refuse(struct sampling_result *result, struct error *error);
/* For one that has started: says which it is, and why it is not a better one. */
void sampling_announce(const struct sampling_result *result, const struct sampler_options *options);

/* The first three exist only on Linux. */
extern const struct sampler sampler_bpf, sampler_perf, sampler_ptrace, sampler_xctrace, sampler_dtrace;
