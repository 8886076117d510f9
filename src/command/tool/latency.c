/* `dowse latency`: its options, and its script. */
#include "command/tool/latency.h"

#include "base/text.h"
#include "binary/object/elf.h"
#include "command/tool/arguments.h"
#include "command/tool/calls_ids.h"
#include "command/tool/invocation.h"
#include "system/process/launch.h"

#define FIELD(name) offsetof(struct latency_flags, name)

static const struct option_spec specs[] = {
	{ "over", 0, option_duration, FIELD(over_ns), "TIME",
	  "List and explain the calls that take this long or longer, such as 10ms. -o then draws only those" },
	TOOL_SPEC("top", 'n', option_unsigned, top, "N", "List the N slowest calls [10]"),
	{ "label", 0, option_text, FIELD(label), "EXPRESSION",
	  "Show this D expression, such as 'copyinstr(arg0)', in place of a listed call's arguments" },
	{ "key", 'k', option_text, FIELD(key), "EXPRESSION",
	  "Pair two probes by this D expression, such as arg0, rather than by thread" },
	ZDEFS_SPEC,
	CHILDREN_SPEC,
	ALL_SPEC,
	{ 0 },
};

/* The script's $1 to $9. */
enum { START, END, KEY, LABEL, AGGREGATION_KEYS, HEADING, CONSTANTS, RATE, LAST_STACK };

/* At an entry. `ucaller` would bring in the whole unwinder. */
#ifdef __x86_64__
#define RETURN_ADDRESS "*(userland uint64_t *)uregs[R_SP]"
#else
#define RETURN_ADDRESS "uregs[R_LR]"
#endif

/* These fire inside a wait, which could then be only partly in a pair. */
static bool is_switch(const char *probe)
{
	static const char *const names[] = { "sleep", "preempt", "off-cpu", "on-cpu", "sched_switch", "sched_exit_tp" };
	const char *colon = strrchr(probe, ':');
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		if (text_equal(colon ? colon + 1 : probe, names[i]) && (!colon || strstr(probe, "sched")))
			return true;
	}
	return false;
}

static struct error *choose_pair(const struct latency_flags *flags, struct arena *arena, const char **out)
{
	VEC_FOR (probe, &flags->common.operands) {
		if (!**probe || strpbrk(*probe, " \t\n{};\""))
			return error_usage("'%s' is not a probe description", *probe);
		if (latency_explains(flags) && is_switch(*probe))
			return error_hint(
				error_usage("%s fires as a thread is switched, so its pairs cannot be split by state",
					    *probe),
				"Leave out --over, --top and the graph, or use dowse offcpu.");
	}
	out[START] = flags->common.operands.items[0];
	out[END] = flags->common.operands.items[1];
	out[KEY] = flags->key ? arena_printf(arena, "process, %s", flags->key) : "self->thread";
	out[AGGREGATION_KEYS] = out[HEADING] = "";
	return NULL;
}

/* MODULE:FUNCTION has no single colon but its first. */
static bool is_probe_description(const char *operand)
{
	const char *last = strrchr(operand, ':');
	return last && strchr(operand, ':') < last && last[-1] != ':';
}

static struct error *choose_function(const struct latency_flags *flags, struct arena *arena, const char **out,
				     struct async_choice *async)
{
	const char *operand = flags->common.operands.items[0];
	if (is_probe_description(operand) || strstr(operand, ":::"))
		return error_usage("'%s' is a probe, so latency needs a second one at which the time ends", operand);
	if (flags->key)
		return error_usage("--key is for the time between two probes");
	if (flags->common.all)
		return error_usage("--all is for the time between two probes, such as syscall::fsync:entry and "
				   "syscall::fsync:return");
	struct tool_script parts = { 0 };
	tool_split_function(arena, operand, &parts);
	out[START] = arena_printf(arena, "pid$target:%s:%s:entry", parts.arguments[0], parts.arguments[1]);
	/* Unlike return, result waits for the function that this one ends by jumping to. */
	out[END] = arena_printf(arena, "pid$target:%s:%s:result", parts.arguments[0], parts.arguments[1]);
	out[KEY] = "process, uregs[R_SP], probefunc";
	out[AGGREGATION_KEYS] = "[probemod, probefunc]";
	out[HEADING] = "%s`%s: ";
	*async = latency_choose_async(flags->common.program, parts.arguments[0], parts.arguments[1], arena);
	if (async->has_plain)
		return NULL;
	out[START] = out[END] = "BEGIN"; /* Their clauses do nothing, but declare what the others use. */
	if (flags->label)
		return error_usage(
			"the arguments of an async function are gone by its first poll, so it takes no --label");
	return NULL;
}

static bool is_in_go(const char *program)
{
	AUTO_FREE char *path = NULL;
	AUTO_ELF struct elf_file *elf = NULL;
	/* Launching it will report these. */
	if (program)
		error_free(launch_find_program(program, &path));
	if (path)
		error_free(elf_file_open(path, &elf));
	return elf && elf_find_section(elf, ".go.buildinfo");
}

/* With a key, the thread works on other things meanwhile, and their probes need not have held the pair up. */
static const char *make_constants(const struct latency_flags *flags, const struct async_choice *async,
				  struct arena *arena)
{
	const bool is_function = latency_is_function(flags);
	const char *bodies = !is_function    ? ""
			     : async->script ? "#pragma D option asyncbodies=step\n"
					     : "#pragma D option asyncbodies=skip\n";
	return arena_printf(
		arena,
		"%sinline int is_function = %d;\ninline int is_keyed = %d;\ninline uint64_t over = %llu;\n"
		"inline int lists = %d;\ninline int draws = %d;\ninline int tells_threads = %d;\n"
		"inline int has_goroutines = %d;\ninline uint64_t pauses = %s;\n"
		"inline uint64_t return_address = %s;\ninline int64_t argument[int n] = %s;\n"
		"typedef %s label_t;\ninline int is_plain = %d && !(%s);",
		bodies, is_function, flags->key != NULL, (unsigned long long)flags->over_ns, latency_lists(flags),
		flags->common.has_profile, flags->common.thread_ids, is_function && is_in_go(flags->common.program),
		flags->key ? "0" : "pausetime", is_function ? RETURN_ADDRESS : "0",
		latency_shows_arguments(flags) ? "n == 0 ? arg0 : n == 1 ? arg1 : n == 2 ? arg2 : arg3" : "0",
		flags->label ? "string" : "long", async->has_plain, async->is_builder);
}

static struct error *choose(const struct tool_flags *common, struct arena *arena, struct tool_script *out)
{
	const struct latency_flags *flags = (const struct latency_flags *)common;
	if (common->operands.count == 0 || common->operands.count > 2)
		return error_usage("latency takes a function, or two probes");
	if (common->no_threads && !common->has_profile)
		return error_usage("latency lists each call by itself, so --no-threads has nothing to merge");
	const char **arguments = out->arguments;
	out->name = "latency.d";
	struct async_choice async = { .is_builder = "0" };
	TRY(latency_is_function(flags) ? choose_function(flags, arena, arguments, &async)
				       : choose_pair(flags, arena, arguments));
	out->text = async.script;

	const char *label = flags->label;
	arguments[LABEL] = label ? arena_printf(arena, "sizeof(%s) > 8 ? (string)(%s) : lltostr((int64_t)(%s))", label,
						label, label)
				 : "0";
	arguments[CONSTANTS] = make_constants(flags, &async, arena);
	/* Without explanations, samples only find the calls that are still running at the end. */
	arguments[RATE] = latency_explains(flags) ? "997" : "97";
	arguments[LAST_STACK] = common->has_profile ? "\n\tthis->user = ustack();" : "";
	return NULL;
}

static const char *after_lines(const char *text, unsigned long count)
{
	for (; count && *text; text++)
		count -= *text == '\n';
	return text;
}

/*
 * The script compiles unless the user's expressions are wrong. Of the error (see d/lang/diagnostic.c) this keeps the
 * cause and the hints, and not the three lines that quote the script. Each use of the key is first made before the
 * label.
 */
static struct error *blame_expression(struct error *error, const struct latency_flags *flags, const char *script)
{
	static const char start[] = "failed to compile script latency.d: ";
	const char *line = error && text_starts_with(error->message, start) ? strstr(error->message, "line ") : NULL;
	if (!line || (!flags->key && !flags->label))
		return error;
	char *cause;
	const char *rest = after_lines(script, strtoul(line + strlen("line "), &cause, 10));
	const bool is_label = flags->label && (!flags->key || !strstr(rest, "\tthis->label = "));
	cause += strspn(cause, ": ");
	if (text_starts_with(cause, "in action list: "))
		cause += strlen("in action list: ");
	struct error *plain = error_usage("--%s '%s': %.*s", is_label ? "label" : "key",
					  is_label ? flags->label : flags->key, (int)strcspn(cause, "\n"), cause);
	if (*after_lines(cause, 4))
		plain = error_hint(plain, "%s", after_lines(cause, 4));
	error_free(error);
	return plain;
}

static struct error *run(struct console *console, struct invocation *invocation, int *status)
{
	const struct latency_flags *flags = (const struct latency_flags *)invocation->flags;
	invocation->script.text = script_by_ids(&invocation->arena, invocation->script.text);
	struct listener *listener = latency_listener_new(flags);
	struct error *error = invocation_trace(console, invocation, listener, status);
	struct error *later = latency_listener_free(listener);
	if (error)
		error_free(TAKE(later)); /* It may follow from the first. */
	if (error && !latency_is_function(flags) && text_starts_with(error->message, "no probe matches :"))
		return error_hint(error, "Two operands are the probes at the start and at the end. For several "
					 "functions, give one pattern.");
	if (error && text_starts_with(error->message, "no function matches") && !strstr(error->message, "debug = ") &&
	    latency_program_has_rust(flags->common.program))
		return error_hint(
			error, "An async function is found only in an executable that was built with debug = 1 or 2.");
	return blame_expression(error, flags, invocation->script.text) ?: later;
}

const struct tool tool_latency = {
	.name = "latency",
	.operands = "[MODULE:]FUNCTION\nSTART-PROBE END-PROBE",
	.summary = "Show how long a function takes, or the time between two probes, and why the slow calls were slow. "
		   "-o draws the calls' time, or writes the report if its file ends in .txt or names no format.",
	.flags_size = sizeof(struct latency_flags),
	.specs = specs,
	.stacks = "unsampled",
	.always_reports = true,
	.choose = choose,
	.run = run,
};
