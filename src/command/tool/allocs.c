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

/*
 * Each function is named once, in the clause that reads its arguments. $results stands for the results of those that
 * allocate, and $entries for the entries of all that have been named so far. The wrappers have clauses of their own
 * too, which a program without wrappers never loads.
 */
static const char *make_script(struct arena *arena, bool keeps_blocks, const char *last_part)
{
	AUTO(table_deinit) struct table functions = { 0 };
	AUTO_BUF struct buf text = { 0 };
	const char *allocators = part("allocs-functions.d"), *wrappers = part("allocs-wrappers.d");
	find_functions(allocators, &functions);
	const size_t first_wrapper = functions.entries.count;
	find_functions(wrappers, &functions);
	const size_t allocator_count = functions.entries.count;

	const char *parts[] = { part("allocs.d"), keeps_blocks ? part("allocs-blocks.d") : "", part(last_part) };
	for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
		find_functions(parts[i], &functions);
		buf_puts(&text, i && *parts[i] ? "\n" : "");
		for (const char *at = parts[i]; *at; at++) {
			if (text_starts_with(at, "$allocators")) {
				buf_printf(&text, "%s\n%s", allocators, wrappers);
			} else if (text_starts_with(at, "$sampling")) {
				buf_puts(&text, part("allocs-sampling.d"));
			} else if (text_starts_with(at, "$entries")) {
				add_probes(&text, &functions, 0, functions.entries.count, "entry");
			} else if (text_starts_with(at, "$results")) {
				add_probes(&text, &functions, 0, allocator_count, "result");
			} else if (text_starts_with(at, "$wrapper_entries")) {
				add_probes(&text, &functions, first_wrapper, allocator_count, "entry");
			} else if (text_starts_with(at, "$wrapper_results")) {
				add_probes(&text, &functions, first_wrapper, allocator_count, "result");
			} else {
				buf_putc(&text, *at);
				continue;
			}
			at += strcspn(at, ",\n") - 1;
		}
	}
	return arena_strdup(arena, buf_text(&text));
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
				     .text = make_script(arena, modes > 0, name),
				     .arguments = { tool_stack_count(flags, arena), tool_thread_key(flags),
						    *tool_thread_key(flags) ? "    %s\\n" : "",
						    flags->children ? "progenyof($target)" : "pid == $target" } };
	choose_modules(flags->program, arena, &out->arguments[4]);
	out->arguments[6] = flags->children ? "1" : "0";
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

	invocation->script.text = without_clauses_for_show(&invocation->arena, invocation->script.text);
	struct listener *report = allocs_report_new(&(struct allocs_view){ .kind = kind_of(own),
									   .interval = own->interval,
									   .top = own->common.top ?: 10,
									   .no_threads = own->common.no_threads });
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
