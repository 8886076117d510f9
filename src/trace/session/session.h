/*
 * One run of D: start or name the targets, compile programs, then trace until something ends it.
 *
 * The session moves bytes from the kernel to a consumer, in time order, and reports faults and drops as notices. What
 * the bytes mean, and how they look, is the consumer's business.
 */
#pragma once

#include <sys/types.h>

#include "abi/record.h"
#include "base/notice.h"
#include "base/reader.h"
#include "d/compile/script.h"
#include "trace/provider/catalog.h"

struct session;

/* A record of src/abi/record.h, with what its header refers to. */
struct clause_record {
	const struct record_header *header;
	const struct probe *probe;
	const struct clause *clause;
	const void *data; /* The actions. */
	size_t size;
};

struct aggregate_update {
	uint32_t aggregation; /* Its id. */
	uint32_t bucket;      /* For a histogram. */
	const void *keys;     /* Packed values. */
	size_t keys_size;
	struct aggregate_value value;
};

/* Every stack id and mapping id that a consumer is given can be resolved at once. */
struct consumer {
	/* The updates made before a record come before it. */
	struct error *(*aggregate)(struct consumer *consumer, const struct aggregate_update *update);
	struct error *(*record)(struct consumer *consumer, const struct clause_record *record);
	/* There is nothing more for now, or a message is about to go to stderr. */
	struct error *(*flush)(struct consumer *consumer);
	/* Optional: hears of drops, which are also reported as notices. */
	void (*dropped)(struct consumer *consumer, const char *tag, uint64_t count, uint64_t total,
			const char *message);
	/*
	 * Optional: hears of all that has been lost so far, in a few words. It comes before END and before any other
	 * record that prints an aggregation, if there is anything new.
	 */
	void (*incomplete)(struct consumer *consumer, const char *losses);
	/* Tracing is over, and the records of END have been given. */
	struct error *(*finish)(struct consumer *consumer);
};

/* The user of a tool has not seen its script, so what is said about its descriptions quotes none of it. */
struct script_origin {
	bool has_operands; /* The user wrote the names in some of them. */
	/* The pattern, as it was written, if the script's first probe in a program is made from one. */
	const char *function;
	bool waits; /* For that to match. The script's own `zdefs` is for its other descriptions. */
};

struct session_config {
	/* Pragmas change these, and so may the consumer while tracing. */
	struct d_options *options;
	struct notices *notices;
	/* $0, $1 and so on. */
	const char *const *macro_arguments;
	size_t macro_argument_count;
	/* For listing and compiling. Otherwise session_open() checks at once that this user may trace. */
	bool will_not_trace;
	/* Whether the stacks that go into a profile get inlined frames, and source lines. */
	bool inlines;
	bool lines;
	bool forgives_timers;		    /* The firings that they miss are no loss. */
	bool hides_stacks;		    /* So cut ones are not reported. */
	const struct script_origin *origin; /* NULL for a script that the user wrote. */
	uint64_t duration_ns;		    /* 0 for no limit. */
	const char *greeting;		    /* Or NULL. Shown once the probes are live. */
	bool ends_at_first_signal; /* Otherwise that one is for the launched program: see system/process/run.h. */
};

MUST_USE struct error *session_open(const struct session_config *config, struct session **out);
/* A program that was launched and is still running is ended. */
void session_close(struct session *session);

/* Targets come before programs, since the first is $target. A launched one is held until tracing has begun. */
MUST_USE struct error *session_launch(struct session *session, char *const *argv, const char *folder,
				      bool as_sudo_user);
MUST_USE struct error *session_attach(struct session *session, pid_t pid);

/* $target, or 0. */
pid_t session_target(const struct session *session);

/* The front end, to add programs to. The session is its host. */
struct lang *session_lang(struct session *session);
/* After the last program: matches the descriptions, and checks the clauses. */
MUST_USE struct error *session_check(struct session *session);
/* Generates the code. */
MUST_USE struct error *session_prepare(struct session *session);
void session_disassemble(const struct session *session, struct buf *out);

/* A clause on a probe. Its enabled probe id is its index plus one. */
struct enabling {
	const struct clause *clause;
	const struct probe *probe;
};

struct enabling_list VEC_OF(struct enabling);

/* By clause, in order. `clause->span.source` tells which program each came from. */
const struct enabling_list *session_enablings(const struct session *session);
const struct script *session_script(const struct session *session);
struct probe_catalog *session_catalog(struct session *session);
/* Names stacks and addresses. */
struct stacks *session_stacks(struct session *session);

/* A global associative array, or NULL. */
const struct variable *session_find_array(const struct session *session, const char *name);
/* `keys` are packed values, and `value` is laid out as its type says. */
typedef void element_visitor(void *context, struct reader keys, const char *value);
/* While tracing, too. It finds every element that is there throughout. */
MUST_USE struct error *session_read_array(struct session *session, const struct variable *array, element_visitor *visit,
					  void *context);
/* From END on, the last moment at which probes were sure to fire. */
uint64_t session_end_time(const struct session *session);

struct session_result {
	int exit_status;   /* What exit() gave, else 0. */
	int target_status; /* The wait status of the first launched program, or -1 if it outlasted tracing. */
	uint64_t elapsed_ns;
	uint64_t drops;	    /* Of all kinds. */
	const char *losses; /* All that may have changed a result, or NULL. It lasts as long as the session. */
};

/* Ends at exit(), or as any run does. */
MUST_USE struct error *session_run(struct session *session, struct consumer *consumer, struct session_result *out);
