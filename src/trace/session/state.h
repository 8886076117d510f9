/* What the files of this folder share. */
#pragma once

#include "bpfgen/program.h"
#include "d/compile/assemble.h"
#include "system/kernel/btf.h"
#include "system/process/run.h"
#include "trace/session/maps.h"
#include "trace/session/session.h"

/* A probe that some clause enables. */
struct enabled_probe {
	const struct probe *probe;
	VEC(uint32_t) epids; /* In the order of their clauses. */
};

struct loaded_hook {
	struct hook *hook;
	int program;
};

/* Passes on the providers' notices, and counts their warnings. */
struct lost_probes {
	struct notices notices;
	uint64_t report_count;
	const char *first_report;
};

struct session {
	struct arena arena;
	struct d_options *options;
	struct notices *notices;
	struct lost_probes lost_probes;
	struct run run;
	uint64_t end_time;
	bool forgives_timers;
	bool hides_stacks;
	const char *greeting;

	struct kernel_btf btf;
	struct provider_host provider_host;
	struct probe_catalog catalog;
	struct lang_host lang_host;
	struct lang *lang;
	const struct script_origin *origin;
	const char *users_function; /* That pattern as a field of a description. */
	struct error *plain_error;  /* For a tool: what takes the place of the front end's. */
	struct table remarks;	    /* On the descriptions, each once. */
	size_t remarks_shown;
	const struct program *program;
	struct compiled_script compiled;

	struct enabling_list enablings;
	struct table probes; /* From a probe's address to its enabled_probe, in the order of first enabling. */
	size_t probes_hooked;

	struct bpf_runtime *runtime;
	struct maps maps;
	struct stack_store *store; /* Until `stacks` takes it over. */
	struct stacks *stacks;
	struct table followed; /* What the stack service has been told. */
	VEC(struct loaded_hook) hooks;
	struct closer *closer;
	struct link_resolver pid_level_resolver;
	bool knows_pid_level;
	bool frees_threads;
	uint32_t pid_level;
};

/* host.c */
void host_init(struct session *session, const struct session_config *config);
/* Checks the script, which matches its descriptions. */
MUST_USE struct error *host_check(struct session *session);
/* Matches every description again, for the probes that have appeared. */
MUST_USE struct error *match_new_probes(struct session *session);
struct enabled_probe *enabled_probe_of(const struct session *session, const struct probe *probe);

static inline const struct compiled_clause *compiled_clause_of(const struct session *session, uint32_t epid)
{
	return &session->compiled.clauses.items[session->enablings.items[epid - 1].clause->id];
}

/* hooks.c */
/* Loads and attaches programs for the enabled probes that have none yet. */
MUST_USE struct error *hooks_start(struct session *session);
/* The same for hooks that have no probes. */
MUST_USE struct error *hooks_add(struct session *session, const struct hook_list *hooks);
/* Starts to free the variables of threads that end. A short trace is spared the time that it takes to load that. */
MUST_USE struct error *hooks_free_threads_when_due(struct session *session);
/* `id` is PROBE_BEGIN or PROBE_END. */
MUST_USE struct error *hooks_fire(struct session *session, uint32_t id);
/* Starts to detach them all, and returns how many firings the kernel skipped. */
uint64_t hooks_detach(struct session *session);

/* needs.c: tells providers what the clauses of the probes that have no hooks yet can see. */
void needs_announce(struct session *session);

/* follow.c: tells the stack service which processes the hook's user stacks can come from. */
MUST_USE struct error *follow_processes(struct session *session, const struct hook *hook);
