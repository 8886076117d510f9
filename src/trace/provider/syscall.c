/*
 * syscall::NAME:entry and syscall::NAME:return.
 *
 * Every entry probe shares the tracepoint sys_enter, and every return probe sys_exit, so all calls start and stop as
 * fast as one. Those tracepoints also see the calls of 32-bit code, whose numbers mean other things, and calls newer
 * than the table. Each kind has a probe of its own, so that a count of syscall:::entry leaves nothing out.
 */
#include "abi/syscall.h"

#include "base/text.h"
#include "system/kernel/tracepoint.h"
#include "trace/provider/provider.h"
#include "trace/provider/syscall_kinds.h"

#define UNTYPED "uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, long"

static const struct system_call nameless_calls[] = {
	{ "syscall_32bit", SYSCALL_SITE_32BIT, UNTYPED },
	{ "syscall_unknown", SYSCALL_SITE_UNKNOWN, UNTYPED },
};

static bool is_return(const struct probe *probe)
{
	return text_equal(probe->name, "return");
}

static void offer_call(struct provider_context *context, const struct probe_pattern *pattern,
		       const struct system_call *call)
{
	static const char *const names[] = { "entry", "return" };

	if (call->number == SYSCALL_ABSENT || !pattern_field_matches(pattern->function, call->name))
		return;
	/* An optimised uprobe makes this one, which is not the program's doing, and has no return. */
	if (text_equal(call->name, "uprobe") && !text_equal(pattern->function, call->name))
		return;
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		uint32_t id = PROBE_IDS_SYSCALL + 2 * call->number + i;
		if (pattern_field_matches(pattern->name, names[i]))
			probe_accept(context, &(struct probe){ "syscall", "", call->name, names[i], id, call });
	}
}

static struct error *provide(struct provider_context *context, const struct probe_pattern *pattern)
{
	/* The module is empty, as on Solaris and macOS. Scripts for Oracle's port call it vmlinux. */
	if (!pattern_field_matches(pattern->provider, "syscall") ||
	    !(pattern_field_matches(pattern->module, "") ||
	      (text_equal(pattern->provider, "syscall") && text_equal(pattern->module, "vmlinux"))))
		return NULL;
	if (!pattern_field_matches(pattern->name, "entry") && !pattern_field_matches(pattern->name, "return"))
		return NULL;

	for (size_t i = 0; i < system_call_count; i++) {
		const struct system_call *call = &system_calls[i];
		offer_call(context, pattern, call);
		if (call->number == SYSCALL_ABSENT && text_equal(pattern->function, call->name))
			probe_explain(context, "this architecture has no system call %s; try '*%s*'", call->name,
				      call->name);
	}
	for (size_t i = 0; i < ARRAY_LEN(nameless_calls); i++)
		offer_call(context, pattern, &nameless_calls[i]);
	return NULL;
}

static struct error *arguments(struct provider_context *context, const struct probe *probe, struct probe_arguments *out)
{
	const struct system_call *call = probe->data;
	const char *types = is_return(probe) ? "long, long" : call->arguments;

	for (out->count = 0; *types; out->count++) {
		int length = strcspn(types, ",");
		const char *space = types[length - 1] == '*' ? "userland " : "";
		out->items[out->count] = (struct probe_argument){
			.native = arena_printf(context->host->arena, "%s%.*s", space, length, types),
			.index = out->count,
		};
		types += length + strspn(types + length, ", ");
	}
	return NULL;
}

static struct error *attach(UNUSED struct provider_context *context, struct hook *hook, int program_fd)
{
	int link;
	struct error *error = tracepoint_attach(hook->key, program_fd, &link);
	if (error)
		return error_hint(error, "the syscall provider needs a kernel built with CONFIG_FTRACE_SYSCALLS");
	hook_keep(hook, link);
	return NULL;
}

static const struct hook_type entry_hook = {
	.entry = "syscall_entry",
	.program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
	.site_data_size = sizeof(uint64_t),
	.attach = attach,
};

static const struct hook_type return_hook = {
	.entry = "syscall_return",
	.program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
	.site_data_size = sizeof(uint64_t),
	.attach = attach,
};

static void add_unnamed_numbers(struct hook *hook, const struct probe *probe, uint64_t kinds)
{
	bool named[SYSCALL_SITE_UNKNOWN] = { false };

	for (size_t i = 0; i < system_call_count; i++)
		if (system_calls[i].number != SYSCALL_ABSENT)
			named[system_calls[i].number] = true;
	for (uint32_t number = 0; number < SYSCALL_SITE_UNKNOWN; number++)
		if (!named[number])
			hook_add_site(hook, number, probe, &kinds);
}

static struct error *enable(struct provider_context *context, const struct probe *probe, struct hook_list *hooks)
{
	const struct system_call *call = probe->data;
	struct hook *hook = is_return(probe) ? hook_get(context, hooks, &return_hook, "sys_exit")
					     : hook_get(context, hooks, &entry_hook, "sys_enter");

	uint64_t kinds = syscall_kinds(call);
	hook_add_site(hook, call->number, probe, &kinds);
	if (call->number == SYSCALL_SITE_UNKNOWN)
		add_unnamed_numbers(hook, probe, kinds);
	return NULL;
}

const struct provider provider_syscall = {
	.name = "syscall",
	.provide = provide,
	.arguments = arguments,
	.enable = enable,
};
