/* `dowse allocs`. */
#include "base/embedded.h"
#include "base/text.h"
#include "command/tool/allocs_modules.h"
#include "command/tool/allocs_report.h"
#include "command/tool/arguments.h"
#include "command/tool/invocation.h"
#include "system/process/launch.h"

struct allocs_flags {
	struct tool_flags common;
	bool leaks;
	bool peak;
	bool temporary;
	uint64_t interval;
};

#define FIELD(name) offsetof(struct allocs_flags, name)

/* The script's arithmetic has room for this. */
enum { LONGEST_INTERVAL = 1 << 30 };

static struct error *set_interval(const struct option_value *value)
{
	uint64_t *bytes = value->field;
	if (!parse_size(value->text, bytes) || !*bytes || *bytes > LONGEST_INTERVAL)
		return error_usage("expected a size from 1 to 1g, such as 512k, but got '%s'", value->text);
	return NULL;
}

static const struct option_spec specs[] = {
	{ "leaks", 'l', option_flag, FIELD(leaks), NULL, "Show only what is not freed when tracing ends" },
	{ "peak", 0, option_flag, FIELD(peak), NULL, "Show only what was live when the most was" },
	{ "temporary", 0, option_flag, FIELD(temporary), NULL,
	  "Show only the blocks that a thread freed before it allocated another" },
	{ "sample", 0, set_interval, FIELD(interval), "BYTES",
	  "Take a stack only once in so many bytes, such as 512k, and estimate from those" },
	TOP_SPEC,
	CHILDREN_SPEC,
	{ 0 },
};

enum { LINE_WIDTH = 120 };

static const char *part(const char *name)
{
	return embedded_find(embedded_tools, name)->data;
}

/* Adds the functions whose entries are probed in `text`, up to its $entries. Each is a description but for its name. */
static void find_functions(const char *text, struct table *functions)
{
	const char *end = strstr(text, "$entries") ?: text + strlen(text);
	for (const char *at = text; (at = strstr(at, "pid$target:")) && at < end; at++)
		table_insert(functions, at, strstr(at, ":entry") - at, NULL);
}

static void add_probes(struct buf *out, const struct table *functions, size_t from, size_t to, const char *name)
{
	size_t line_start = out->size;
	for (size_t i = from; i < to; i++) {
		const struct table_entry *function = &functions->entries.items[i];
		bool wraps = out->size - line_start + function->key_size + strlen(", :,") + strlen(name) > LINE_WIDTH;
		buf_puts(out, i == from ? "" : wraps ? ",\n" : ", ");
		if (wraps)
			line_start = out->size;
		buf_printf(out, "%s:%s", (const char *)function->key, name);
	}
}

/* A script that is being joined from its parts. */
struct joining {
	struct buf text;
	struct table functions; /* Those that allocate come first, and end with the wrappers. */
	size_t first_wrapper, allocator_count;
	bool follows_children;
};

static void add_part(struct joining *joining, const char *text);

/*
 * Each function is named once, in the clause that reads its arguments. $results stands for the results of those that
 * allocate, and $entries for the entries of all that have been named so far. The wrappers have clauses of their own
 * too, which a program without wrappers never loads. False if `at` has no such word.
 */
static bool expand(struct joining *joining, const char *at)
{
	struct buf *out = &joining->text;
	const struct table *functions = &joining->functions;
	if (text_starts_with(at, "$allocators"))
		buf_printf(out, "%s\n%s", part("allocs-functions.d"), part("allocs-wrappers.d"));
	else if (text_starts_with(at, "$sampling"))
		buf_puts(out, part("allocs-sampling.d"));
	else if (text_starts_with(at, "$children"))
		add_part(joining, part(joining->follows_children ? "allocs-children.d" : "allocs-alone.d"));
	else if (text_starts_with(at, "$entries"))
		add_probes(out, functions, 0, functions->entries.count, "entry");
	else if (text_starts_with(at, "$results"))
		add_probes(out, functions, 0, joining->allocator_count, "result");
	else if (text_starts_with(at, "$wrapper_entries"))
		add_probes(out, functions, joining->first_wrapper, joining->allocator_count, "entry");
	else if (text_starts_with(at, "$wrapper_results"))
		add_probes(out, functions, joining->first_wrapper, joining->allocator_count, "result");
	else
		return false;
	return true;
}

static void add_part(struct joining *joining, const char *text)
{
	find_functions(text, &joining->functions);
	for (const char *at = text; *at; at++) {
		if (*at == '$' && expand(joining, at))
			at += strcspn(at, ",\n") - 1;
		else
			buf_putc(&joining->text, *at);
	}
}

static const char *make_script(struct arena *arena, bool follows_children, bool keeps_blocks, const char *last_part)
{
	struct joining joining = { .follows_children = follows_children };
	find_functions(part("allocs-functions.d"), &joining.functions);
	joining.first_wrapper = joining.functions.entries.count;
	find_functions(part("allocs-wrappers.d"), &joining.functions);
	joining.allocator_count = joining.functions.entries.count;

	add_part(&joining, part("allocs.d"));
	if (keeps_blocks) {
		buf_putc(&joining.text, '\n');
		add_part(&joining, part("allocs-blocks.d"));
	}
	buf_putc(&joining.text, '\n');
	add_part(&joining, part(last_part));
	const char *script = arena_strdup(arena, buf_text(&joining.text));
	buf_deinit(&joining.text);
	table_deinit(&joining.functions);
	return script;
}

/* Leaves the module fields for the wrappers of C++ and Rust in `modules`. */
static void choose_modules(const char *program, struct arena *arena, const char **modules)
{
	modules[0] = "!lib*c++*";
	modules[1] = "";
	AUTO_FREE char *found = NULL;
	/* Launching it will report this. */
	if (program)
		error_free(launch_find_program(program, &found));
	AUTO_FREE char *path = found ? realpath(found, NULL) : NULL;
	if (!path)
		return;
	struct stock_wrappers stock = allocs_find_stock_wrappers(path);
	const char *others = arena_printf(arena, "!%s", tool_module_glob(arena, path_basename(path)));
	if (stock.cxx)
		modules[0] = others;
	if (stock.rust)
		modules[1] = others;
}

static enum allocs_kind kind_of(const struct allocs_flags *flags)
{
	return flags->leaks	  ? ALLOCS_LEAKS
	       : flags->peak	  ? ALLOCS_PEAK
	       : flags->temporary ? ALLOCS_TEMPORARY
				  : ALLOCS_ALL;
}

static struct error *choose(const struct tool_flags *flags, struct arena *arena, struct tool_script *out)
{
	const struct allocs_flags *own = (const struct allocs_flags *)flags;
	int modes = own->leaks + own->peak + own->temporary;
	if (modes > 1)
		return error_usage("--leaks, --peak and --temporary are separate reports, and cannot be combined");
	if ((own->leaks || own->peak) && flags->thread_ids)
		return error_usage("%s adds up the blocks of all threads, so it cannot take --tid",
				   own->leaks ? "--leaks" : "--peak");
	static const char *const names[] = { [ALLOCS_ALL] = "allocs-all.d",
					     [ALLOCS_LEAKS] = "allocs-leaks.d",
					     [ALLOCS_PEAK] = "allocs-peak.d",
					     [ALLOCS_TEMPORARY] = "allocs-temporary.d" };
	const char *name = names[kind_of(own)];
	*out = (struct tool_script){ .name = name,
				     .text = make_script(arena, flags->children, modes > 0, name),
				     .arguments = { tool_stack_count(flags, arena), tool_thread_key(flags),
						    *tool_thread_key(flags) ? "    %s\\n" : "",
						    flags->children ? "progenyof($target) || has_allocated[pid]"
								    : "pid == $target" } };
	choose_modules(flags->program, arena, &out->arguments[4]);
	out->arguments[6] = flags->children ? "1" : "pid == $target";
	out->arguments[7] = arena_printf(arena, "%llu", (unsigned long long)own->interval);
	out->arguments[8] = own->peak ? "1" : "0";
	return NULL;
}

/* What only --show needs is at the end of the script, before the pragmas of -x. */
static const char *without_clauses_for_show(struct arena *arena, const char *text)
{
	const char *start = strstr(text, "/* The rest is only for `dowse -s`");
	return start ? arena_printf(arena, "%.*s%s", (int)(start - text), text, strstr(start, "\n#pragma") ?: "")
		     : text;
}

static struct error *run(struct console *console, struct invocation *invocation, int *status)
{
	const struct allocs_flags *own = (const struct allocs_flags *)invocation->flags;
	const struct tool *tool = invocation->tool;
	struct tool counting = *tool;
	counting.stacks = "allocations";
	invocation->tool = own->temporary ? &counting : tool;

	const struct transforms *edits = &invocation->output.transforms;
	invocation->script.text = without_clauses_for_show(&invocation->arena, invocation->script.text);
	struct listener *report =
		allocs_report_new(&(struct allocs_view){ .kind = kind_of(own),
							 .interval = own->interval,
							 .top = own->common.top ?: 10,
							 .cuts_roots = edits->no_threads || edits->skip_after.count });
	struct error *error = invocation_trace(console, invocation, report, status);
	struct error *own_error = allocs_report_free(report);
	invocation->tool = tool;
	if (!error)
		return own_error;
	error_free(own_error);
	return error;
}

const struct tool tool_allocs = {
	.name = "allocs",
	.summary = "Show what a program asks of its allocator, by stack and by size.",
	.stacks = "bytes",
	.flags_size = sizeof(struct allocs_flags),
	.specs = specs,
	.choose = choose,
	.run = run,
};
