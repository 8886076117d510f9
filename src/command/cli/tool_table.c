#include "base/text.h"
#include "command/cli/tool.h"
#include "command/cli/trace.h"

#define FIELD(name) offsetof(struct tool_flags, name)

/* clang-format off */
#define CHILDREN_SPEC { "children", 'f', option_flag, FIELD(children), NULL, "Follow the program's children too" }
#define ZDEFS_SPEC { "zdefs", 'Z', option_flag, FIELD(waits), NULL, "Wait for code that is loaded later" }
#define TOP_SPEC { "top", 'n', option_unsigned, FIELD(top), "N", "Print the N heaviest stacks [10]" }
/* clang-format on */

/* An argument of trunc() that keeps everything. */
#define ALL_STACKS "0x7fffffffffffffff"

/* What would end a field of a probe description, or start a macro or an escape. */
#define NOT_IN_MODULE " \t\n:,;{}\"'#$\\"
#define NOT_IN_FUNCTION NOT_IN_MODULE "/"

static const char *to_glob(struct arena *arena, const char *name, size_t length, const char *barred)
{
	char *glob = arena_alloc(arena, length + 1);
	char *end = glob;
	for (size_t i = 0; i < length; i++) {
		if (name[i] == ':' && name[i + 1] == ':') {
			*end++ = '.';
			i++;
		} else {
			*end++ = strchr(barred, name[i]) ? '?' : name[i];
		}
	}
	return glob;
}

/* FUNCTION, MODULE:FUNCTION, or MODULE`FUNCTION as stacks print it. */
static void split_function(struct arena *arena, const char *pattern, struct tool_script *out)
{
	const char *separator = strpbrk(pattern, ":`");
	bool has_module = separator && !text_starts_with(separator, "::");
	const char *function = has_module ? separator + 1 : pattern;
	out->arguments[0] = to_glob(arena, pattern, has_module ? separator - pattern : 0, NOT_IN_MODULE);
	out->arguments[1] = to_glob(arena, function, strlen(function), NOT_IN_FUNCTION);
}

static const char *stack_count(const struct tool_flags *flags, struct arena *arena)
{
	return flags->has_profile ? ALL_STACKS : arena_printf(arena, "%u", flags->top ? flags->top : 10);
}

/* A further key, for a tool that otherwise merges all threads. */
static const char *thread_key(const struct tool_flags *flags)
{
	return flags->thread_ids && !flags->no_threads ? ", " D_THREAD_WITH_IDS : "";
}

static struct error *choose_calls(const struct tool_flags *flags, struct arena *arena, struct tool_script *out)
{
	if (flags->time && flags->flow)
		return error_usage("--time and --flow cannot be combined; --flow shows the time of each call");
	if (flags->operands.count > 1)
		return error_usage("calls takes one pattern, and '%s' is a second", flags->operands.items[1]);
	out->name = flags->time ? "calls-time.d" : flags->flow ? "calls-flow.d" : "calls.d";
	split_function(arena, flags->operands.count ? flags->operands.items[0] : "a.out:", out);
	return NULL;
}

static struct error *choose_latency(const struct tool_flags *flags, struct arena *arena, struct tool_script *out)
{
	const struct string_list *operands = &flags->operands;
	if (operands->count == 0 || operands->count > 2)
		return error_usage("latency takes a function, or two probes");
	if (operands->count == 1 && flags->key)
		return error_usage("--key is for the time between two probes");
	if (operands->count == 1) {
		out->name = "latency.d";
		split_function(arena, operands->items[0], out);
		return NULL;
	}
	VEC_FOR (probe, operands) {
		if (!**probe || strpbrk(*probe, " \t\n{};\""))
			return error_usage("'%s' is not a probe description", *probe);
	}
	*out = (struct tool_script){ "latency-between.d",
				     { operands->items[0], operands->items[1], flags->key ? flags->key : "tid" } };
	return NULL;
}

static struct error *choose_allocs(const struct tool_flags *flags, struct arena *arena, struct tool_script *out)
{
	if (flags->leaks && flags->thread_ids)
		return error_usage("--leaks does not keep the thread that allocated a block, so it cannot take --tid");
	*out = (struct tool_script){ .name = flags->leaks ? "allocs-leaks.d" : "allocs.d",
				     .arguments = { stack_count(flags, arena), thread_key(flags),
						    *thread_key(flags) ? "    %s\\n" : "" } };
	return NULL;
}

static struct error *choose_io(UNUSED const struct tool_flags *flags, UNUSED struct arena *arena,
			       struct tool_script *out)
{
	out->name = "io.d";
	return NULL;
}

static struct error *choose_offcpu(const struct tool_flags *flags, struct arena *arena, struct tool_script *out)
{
	const char *thread = flags->thread_ids ? D_THREAD_WITH_IDS : D_THREAD_NAME;
	if (flags->no_threads && !flags->has_profile)
		thread = "\"all threads\"";
	*out = (struct tool_script){ .name = "offcpu.d", .arguments = { stack_count(flags, arena), thread } };
	return NULL;
}

static struct error *choose_tasks(UNUSED const struct tool_flags *flags, UNUSED struct arena *arena,
				  struct tool_script *out)
{
	out->name = "tasks.d";
	return NULL;
}

static struct error *choose_panics(const struct tool_flags *flags, UNUSED struct arena *arena, struct tool_script *out)
{
	if (flags->no_threads && !flags->has_profile)
		return error_usage("panics prints each event by itself, so --no-threads has nothing to merge");
	*out = (struct tool_script){ .name = "panics.d",
				     .arguments = { flags->has_profile ? ALL_STACKS : "0", thread_key(flags) } };
	return NULL;
}

static const struct option_spec calls_specs[] = {
	{ "time", 't', option_flag, FIELD(time), NULL, "Show each function's total and self time" },
	{ "flow", 'F', option_flag, FIELD(flow), NULL, "Print the call tree as it happens" },
	ZDEFS_SPEC,
	CHILDREN_SPEC,
	{ 0 },
};

static const struct option_spec latency_specs[] = {
	{ "key", 'k', option_text, FIELD(key), "EXPRESSION",
	  "Pair two probes by this D expression, such as arg0, rather than by thread" },
	ZDEFS_SPEC,
	CHILDREN_SPEC,
	{ 0 },
};

static const struct option_spec allocs_specs[] = {
	{ "leaks", 'l', option_flag, FIELD(leaks), NULL, "Show only what is not freed when tracing ends" },
	TOP_SPEC,
	CHILDREN_SPEC,
	{ 0 },
};

static const struct option_spec offcpu_specs[] = { TOP_SPEC, { 0 } };
static const struct option_spec panics_specs[] = { CHILDREN_SPEC, { 0 } };
static const struct option_spec no_specs[] = { { 0 } };

static const struct tool tools[] = {
	{ "calls", "[[MODULE:]FUNCTION]",
	  "Count the calls of each function of the executable, or of those that match a pattern such as 'parser::*' or "
	  "'libc.so.6:str*'.",
	  calls_specs, .choose = choose_calls },
	{ "latency", "[MODULE:]FUNCTION\nSTART-PROBE END-PROBE",
	  "Show a histogram of how long a function takes, or of the time between two probes.", latency_specs,
	  .choose = choose_latency },
	{ "allocs", NULL, "Show what a program asks of malloc() and its kin, by stack and by size.", allocs_specs,
	  "bytes", choose_allocs },
	{ "io", NULL, "Show the operations, bytes and latency of each file and socket, for a program and its children.",
	  no_specs, .choose = choose_io },
	{ "offcpu", NULL, "Show where a program and its children wait, and for how long.", offcpu_specs, "ns",
	  choose_offcpu, .measures_waits = true },
	{ "tasks", NULL,
	  "Show when the threads of a program and its children start and exit, and their CPU time and context "
	  "switches.",
	  no_specs, .choose = choose_tasks },
	{ "panics", NULL, "Show each Rust panic, C++ throw and fatal signal, with its stack.", panics_specs, "events",
	  choose_panics },
};

const struct tool *tool_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(tools); i++) {
		if (text_equal(tools[i].name, name))
			return &tools[i];
	}
	return NULL;
}
