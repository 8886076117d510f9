/*
 * Making probes live in time in the code that a launched program loads, execs or forks later. It has traps put into
 * those processes, at which a thread is held (system/process/holder.h) until the descriptions have been matched again.
 *
 * Any process that has probes of its own also has guards: traps for moving its code, and for an exec by a thread other
 * than the first, if it could do those.
 */
#pragma once

#include "base/table.h"
#include "system/process/holder.h"
#include "trace/provider/user/process_set.h"

struct user_state;

struct described {
	const struct process_set *set;
	struct probe_pattern pattern; /* Its provider is without the process id. */
};

/* Zeroed, it does nothing. */
struct late_code {
	bool can_match;		      /* Some description is about files that it does not name by path. */
	bool awaits_library;	      /* One of those may match a library that is not loaded. */
	VEC(struct described) unheld; /* The descriptions of processes that dowse did not start. In the arena. */

	struct process_sets *sets;
	struct holder *holder; /* NULL unless traps are needed. */
	struct hook *hook;
	int program;
	uint32_t kinds;			 /* Of the traps for late code that are set. */
	uint32_t serial;		 /* Of the latest process that got traps. */
	struct table traps[TRAP_GROUPS]; /* From a module's address to its trap_list. */
};

/* To be told of each description, whenever they are matched. */
void late_note_description(struct late_code *late, const struct process_set *set, const struct probe_pattern *pattern);

/* When tracing starts, and before the processes are watched. */
MUST_USE struct error *late_start(struct late_code *late, struct provider_context *context, struct process_sets *sets,
				  struct provider_watch *out);
/* Takes in what the processes have done. True if the descriptions should be matched again. */
bool late_refresh(struct late_code *late, struct process_sets *sets);
/* Once the new probes are live. */
void late_release(struct late_code *late);
/* Lets all go for good, and says if any probes came late. */
void late_finish(struct late_code *late);
/* Says if a process that dowse did not start, and so does not hold, has had code before that had its probes. */
void late_report_unheld(struct user_state *state);
