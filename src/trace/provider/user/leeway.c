#include "trace/provider/user/leeway.h"

#include "base/file.h"

enum { STATUS_SIZE_MAX = 1 << 20 };

struct key {
	const struct module *module;
	uint64_t address;
	uint64_t side;
};

static void add_needs(struct probe_needs *to, struct probe_needs more)
{
	to->flags |= more.flags;
	to->arguments |= more.arguments;
}

static void note(struct provider_context *context, const struct user_probe *user, enum side side,
		 struct probe_needs needs)
{
	const struct key key = { user->module, user->function->address, side };
	struct table_entry *entry =
		table_insert(&((struct user_state *)context->state)->needs, &key, sizeof(key), NULL);
	if (!entry->pointer)
		entry->pointer = ARENA_NEW(context->host->arena, struct probe_needs);
	add_needs(entry->pointer, needs);
}

/*
 * The kernel's emulated call does not push on a shadow stack, so its return would fault. The C library turns those on
 * only if it is asked to, and after a launched program has been held.
 */
static bool may_have_shadow_stack(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", pid == EVERY_PROCESS ? getpid() : pid);
	AUTO_BUF struct buf status = { 0 };
	error_free(file_read_all(path, STATUS_SIZE_MAX, &status)); /* One that is gone has none. */
	const bool could_come = pid == EVERY_PROCESS || strstr(getenv("GLIBC_TUNABLES") ?: "", "SHSTK");
	return strstr(buf_text(&status), could_come ? "\nx86_Thread_features:" : "\nx86_Thread_features:\tshstk");
}

void leeway_note(struct provider_context *context, const struct probe *probe, struct probe_needs needs)
{
	struct user_state *state = context->state;
	const struct user_probe *user = probe->data;
	if (user->kind == USER_USDT)
		return;
	if (!user->set->is_judged_for_shadow_stack)
		state->meets_shadow_stack |= may_have_shadow_stack(user->set->pid);
	user->set->is_judged_for_shadow_stack = true;
	if (user->kind == USER_STEP || user->kind == USER_ASYNC)
		return;
	if (user->kind != USER_OFFSET) {
		note(context, user, user->kind == USER_ENTRY ? SIDE_ENTRY : SIDE_EXIT, needs);
		return;
	}
	/* No other probe may pass this one. */
	state->has_offset_probes = true;
	note(context, user, SIDE_ENTRY, (struct probe_needs){ .flags = NEEDS_REGISTERS });
	note(context, user, SIDE_EXIT, (struct probe_needs){ .flags = NEEDS_REGISTERS });
}

static void add_noted(const struct user_state *state, struct key key, struct shift_limits *limits)
{
	const struct table_entry *entry = table_find(&state->needs, &key, sizeof(key));
	if (entry)
		add_needs(&limits->needs, *(const struct probe_needs *)entry->pointer);
}

static struct shift_limits own_limits(const struct hook *hook, const struct probe *probe, enum side side)
{
	const struct user_state *state = hook->context->state;
	const struct d_options *options = hook->context->host->options;
	const struct user_probe *user = probe->data;
	/* A destructive action changes the thread, or stops it, just where the probe is. */
	struct shift_limits limits = { .reach = options->lang.destructive ? SHIFT_NONE : options->probeshift,
				       .is_go_function = pid_follows_go_convention(probe),
				       .avoids_calls = state->meets_shadow_stack };
	add_noted(state, (struct key){ user->module, user->function->address, side }, &limits);
	return limits;
}

struct shift_limits leeway_in(const struct hook *hook, const struct probe *probe, const struct body *body,
			      enum side side)
{
	struct shift_limits limits = own_limits(hook, probe, side);
	const struct user_state *state = hook->context->state;
	const struct key entry = { body->module, body->parts[0].start, SIDE_ENTRY };
	add_noted(state, (struct key){ body->module, body->parts[0].start, side }, &limits);
	limits.has_entry_probe = table_find(&state->needs, &entry, sizeof(entry));
	return limits;
}

struct shift_limits leeway_for_tasks(const struct hook *hook, uint32_t arguments)
{
	const struct user_state *state = hook->context->state;
	return (struct shift_limits){ .reach = hook->context->host->options->probeshift == SHIFT_NONE ? SHIFT_NONE
												      : SHIFT_FAR,
				      .needs.arguments = arguments,
				      .avoids_calls = state->meets_shadow_stack };
}

struct shift_limits leeway_in_callers(const struct hook *hook, const struct probe *probe)
{
	struct shift_limits limits = own_limits(hook, probe, SIDE_EXIT);
	if (((const struct user_state *)hook->context->state)->has_offset_probes)
		limits.reach = SHIFT_NONE;
	return limits;
}
