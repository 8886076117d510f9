/*
 * Running D programs, for every command that does:
 *
 *	AUTO_TRACER struct tracer tracer = { 0 };
 *	TRY(tracer_open(&tracer, &job, console));
 *	TRY(tracer_run(&tracer, &(struct trace_output){ STDOUT_FILENO, "stdout", .profile = &profile }, &result));
 */
#pragma once

#include "command/cli/console.h"
#include "command/cli/output.h"
#include "d/option/options.h"
#include "profile/profile.h"
#include "trace/session/session.h"

/* D for the present thread's name, as it is and as --tid shows it. */
#define D_THREAD_NAME "stringof(curthread->comm)"
#define D_THREAD_WITH_IDS                                                                                              \
	"strjoin(strjoin(" D_THREAD_NAME ", \"-\"), strjoin(strjoin(lltostr(pid), \"/\"), lltostr(tid)))"

/* A script has a `path`, and is read from it unless it has a `text`. A specifier has only a `text`. */
struct d_program {
	const char *path;
	const char *text;
	enum probe_field last_field; /* Of a specifier. */
};

struct listener;

struct trace_target {
	char *const *argv; /* Of a program to launch, or NULL. */
	pid_t pid;
};

struct trace_job {
	struct d_options *options;
	VEC(struct d_program) programs;
	VEC(struct trace_target) targets;
	struct string_list arguments; /* $0, $1 and so on. */
	const char *folder;	      /* Where launched programs start, or NULL. */
	bool as_sudo_user;	      /* Under sudo, launch programs as the user who called it. */
	bool will_not_trace;	      /* Only compile, which needs no privilege. */
	bool inlines;		      /* For stacks that go into a profile. */
	bool lines;
	const struct transforms
		*edits; /* For stacks that are printed, or NULL. `inlines` and `lines` then apply too. */
	const struct script_origin *origin; /* NULL unless the script is a tool's. */
	struct listener *listener;	    /* Or NULL. With one, a profile needs no aggregation. */
	uint64_t duration_ns;		    /* 0 for no limit. */
	const char *greeting;		    /* Or NULL. Shown once the probes are live. */
	bool ends_at_first_signal;	    /* As dtrace(1) does. */
	bool prints_as_dtrace;		    /* Otherwise text that losses have touched is marked. */
};

struct tracer {
	const struct trace_job *job;
	struct session *session;
	struct console *console;
	struct notices notices; /* The console's, less what the option `quiet` hides. */
	bool is_compiled;
};

/* Starts the targets, held, and checks the programs. The job must outlive the tracer. */
MUST_USE struct error *tracer_open(struct tracer *tracer, const struct trace_job *job, struct console *console);
void tracer_deinit(struct tracer *tracer);
#define AUTO_TRACER AUTO(tracer_deinit)

/* Generates the code. tracer_run() does so if it has not been done. */
MUST_USE struct error *tracer_compile(struct tracer *tracer);

struct trace_output {
	int fd; /* For text. */
	const char *name;
	/* If set, it gets the aggregations that have stacks for keys, of which the program must have one. */
	struct recording_sink *sinks;
	const char *only; /* If set, the name of the one that it gets. The others are then not shown at all. */
};

/* Traces to the end. That the reader of a pipe has left is an end, and no error. */
MUST_USE struct error *tracer_run(struct tracer *tracer, const struct trace_output *output, struct session_result *out);
/* The same, writing a profile to `output`. Text goes to stdout, or if the profile does, to stderr. */
MUST_USE struct error *tracer_run_to_profile(struct tracer *tracer, struct output *output, const char *only,
					     struct session_result *out);
