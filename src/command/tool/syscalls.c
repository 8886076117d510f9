/* `dowse syscalls`. */
#include <fnmatch.h>

#include "base/text.h"
#include "command/tool/blocked_calls.h"
#include "command/tool/invocation.h"

struct syscalls_flags {
	struct tool_flags common;
	bool summary;
};

static const struct option_spec specs[] = {
	{ "summary", 'c', option_flag, offsetof(struct syscalls_flags, summary), NULL,
	  "Show only the count, errors and time of each call" },
	FAILED_SPEC,
	ALL_SPEC,
	ALWAYS_CHILDREN_SPEC,
	{ 0 },
};

static struct error *mark_matches(const char *pattern, bool *is_chosen)
{
	struct suggestion suggestion = { .name = pattern };
	bool is_known = false;
	for (size_t i = 0; i < system_call_count; i++) {
		bool matches = fnmatch(pattern, system_calls[i].name, 0) == 0;
		is_chosen[i] |= matches && system_calls[i].number != SYSCALL_ABSENT;
		is_known |= matches;
		suggestion_offer(&suggestion, system_calls[i].name);
	}
	if (is_known)
		return NULL;
	struct error *error = error_usage("no system call matches '%s'", pattern);
	return suggestion.best ? error_hint(error, "did you mean '%s'? A command to run goes after --", suggestion.best)
			       : error_hint(error, "a command to run goes after --");
}

/* A flag for each of system_calls[]. A call that only another architecture has may be named, for scripts' sake. */
static struct error *choose_calls(const struct string_list *operands, struct arena *arena, bool **out)
{
	bool *is_chosen = *out = ARENA_ARRAY(arena, bool, system_call_count);
	if (!operands->count)
		return mark_matches("*", is_chosen);
	VEC_FOR (operand, operands) {
		for (char *rest = arena_strdup(arena, *operand); rest;)
			TRY(mark_matches(strsep(&rest, ","), is_chosen));
	}
	if (!memchr(is_chosen, true, system_call_count))
		return error_usage("this architecture has no system call %s; try '*%s*'", operands->items[0],
				   operands->items[0]);
	return NULL;
}

/* Each call by its name, since a clause runs twice for a probe that two of its patterns match. */
static const char *describe(struct arena *arena, const bool *is_chosen, const char *probe_name)
{
	AUTO_BUF struct buf text = { 0 };
	for (size_t i = 0, count = 0; i < system_call_count; i++) {
		if (!is_chosen[i])
			continue;
		buf_puts(&text, !count ? "" : count % 4 ? ", " : ",\n");
		buf_printf(&text, "syscall::%s:%s", system_calls[i].name, probe_name);
		count++;
	}
	return arena_strdup(arena, buf_text(&text));
}

static bool looks_for_blocked(const struct tool_flags *flags)
{
	return flags->is_attached && !flags->failed;
}

static struct error *choose(const struct tool_flags *flags, struct arena *arena, struct tool_script *out)
{
	bool *is_chosen;
	TRY(choose_calls(&flags->operands, arena, &is_chosen));
	const bool summary = ((const struct syscalls_flags *)flags)->summary;
	*out = (struct tool_script){
		.name = summary ? "syscalls-summary.d" : "syscalls.d",
		.sequel = summary && looks_for_blocked(flags) ? "threads-seen.d" : NULL,
		.arguments = { flags->operands.count ? describe(arena, is_chosen, "entry") : "syscall:::entry",
			       flags->operands.count ? describe(arena, is_chosen, "return") : "syscall:::return",
			       flags->failed ? "1" : "0" },
	};
	return NULL;
}

static struct error *run(struct console *console, struct invocation *invocation, int *status)
{
	const struct syscalls_flags *flags = (const struct syscalls_flags *)invocation->flags;
	if (!looks_for_blocked(&flags->common))
		return invocation_trace(console, invocation, NULL, status);
	bool *is_chosen;
	TRY(choose_calls(&flags->common.operands, &invocation->arena, &is_chosen));
	AUTO(blocked_calls_deinit) struct blocked_calls blocked;
	blocked_calls_init(&blocked, (pid_t)invocation->pid, is_chosen, flags->summary);
	return invocation_trace(console, invocation, &blocked.listener, status);
}

const struct tool tool_syscalls = {
	.name = "syscalls",
	.operands = "[CALL...]",
	.summary = "Show the system calls of a program and its children, or those that match patterns such as 'open*', "
		   "with their arguments, results and times.",
	.flags_size = sizeof(struct syscalls_flags),
	.specs = specs,
	.choose = choose,
	.run = run,
};
