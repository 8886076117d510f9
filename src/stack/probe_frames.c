#include "stack/probe_frames.h"

#include "base/text.h"
#include "stack/store_parts.h"

bool function_runs_probes(const char *function)
{
	static const char *const prefixes[] = { "bpf_trace_run",   "__bpf_trace_",	  "__traceiter_",
						"bpf_trampoline_", "__bpf_prog_test_run", "bpf_prog_test_run" };
	for (size_t i = 0; function && i < ARRAY_LEN(prefixes); i++)
		if (text_starts_with(function, prefixes[i]))
			return true;
	return false;
}

static bool has_names(struct stack_store *store)
{
	size_t count;
	return kallsyms_all(store->kallsyms, &count) && count;
}

/* Ours may be newer than the list of symbols, and lie where that has nothing, or has one of ftrace's. */
static bool is_generated(struct stack_store *store, struct address_name name)
{
	return name.module ? text_equal(name.module, "bpf") || text_starts_with(name.module, "__builtin__")
			   : has_names(store);
}

const struct stack *without_probe_frames(struct stack_store *store, const struct stack *stack)
{
	const struct stack *rest = stack;
	for (int i = 0; i < PROBE_FRAMES && rest->count; i++, rest = rest->caller) {
		struct address_name name = stack_frame_name(store, &rest->frame);
		if ((rest == stack && is_generated(store, name)) || function_runs_probes(name.function))
			stack = rest->caller;
	}
	return stack;
}

static void find_bounds(struct kernel_text *text, struct kallsyms *kallsyms, uint32_t *bounds)
{
	const struct kernel_symbol *start = kallsyms_named(kallsyms, "_stext"),
				   *end = kallsyms_named(kallsyms, "_etext");
	if (!start || !end)
		return;
	text->start = start->address;
	text->size = end->address - start->address;
	memset(bounds + 1, 0xff, (MAX_PROBE_BOUNDS - 1) * sizeof(*bounds));
	size_t count, last = 0;
	const struct kernel_symbol *symbols = kallsyms_all(kallsyms, &count);
	for (size_t i = 0; i < count && last < MAX_PROBE_BOUNDS - 2; i++)
		if (symbols[i].address - text->start < text->size && function_runs_probes(symbols[i].name) != last % 2)
			bounds[++last] = symbols[i].address - text->start;
}

void kernel_text_resolve(struct kernel_text *text, struct stack_store *store, struct stack_shared *shared,
			 const char *name, struct link_value *out)
{
	if (!text_starts_with(name, "stack_kernel_text"))
		return;
	if (!text->is_known)
		find_bounds(text, store->kallsyms, shared->probe_bounds);
	text->is_known = true;
	*out = link_constant(text_ends_with(name, "_size") ? text->size : text->start);
}
