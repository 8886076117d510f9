/* User stacks need to know what processes map. Watching all of them costs more, so it is done only when it must be. */
#include "stack/stacks.h"
#include "trace/provider/dtrace.h"
#include "trace/session/state.h"

struct following {
	pid_t pid;
	enum follow how;
};

static struct following following_for(const struct session *session, const struct probe *probe,
				      const struct compiled_clause *clause)
{
	if (clause->only_pid)
		return (struct following){ clause->only_pid, FOLLOW_PROCESS };
	if (probe->pid)
		return (struct following){ probe->pid,
					   session->options->followchildren ? FOLLOW_DESCENDANTS : FOLLOW_PROCESS };
	if (clause->only_progeny_of)
		return (struct following){ clause->only_progeny_of, FOLLOW_DESCENDANTS };
	return (struct following){ session_target(session), FOLLOW_EVERYTHING };
}

static struct error *follow(struct session *session, struct following following, bool preload)
{
	enum { FOLLOWED = 1, PRELOADED = 2 };
	struct table_entry *entry = table_insert(&session->followed, &following, sizeof(following), NULL);
	if (!(entry->number & FOLLOWED))
		TRY(stacks_follow(session->stacks, following.pid, following.how));
	if (preload && following.pid && !(entry->number & PRELOADED))
		stacks_preload(session->stacks, following.pid);
	entry->number |= preload ? FOLLOWED | PRELOADED : FOLLOWED;
	return NULL;
}

struct error *follow_processes(struct session *session, const struct hook *hook)
{
	/* BEGIN and END fire in dowse itself, which outlives its stacks. */
	if (hook->type == &dtrace_hook)
		return NULL;
	VEC_FOR (site, &hook->sites) {
		VEC_FOR (epid, &enabled_probe_of(session, site->probe)->epids) {
			const struct compiled_clause *clause = compiled_clause_of(session, *epid);
			if (clause->uses_stacks)
				TRY(follow(session, following_for(session, site->probe, clause),
					   !hook->type->is_timer));
		}
	}
	return NULL;
}
