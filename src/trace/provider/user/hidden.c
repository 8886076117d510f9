#include "trace/provider/user/hidden.h"

#include "base/file.h"
#include "base/text.h"
#include "binary/object/dwarf.h"
#include "binary/symbol/demangle.h"
#include "trace/provider/catalog.h"
#include "trace/provider/user/async_functions.h"
#include "trace/provider/user/functions.h"

/* A pattern that matches more functions than this is a survey, and says little about any one. */
enum { MOST_REVIEWED = 4, NAMES_SHOWN = 3 };

#define WHOLE_FILE 0

struct findings {
	struct dwarf_visitor visitor;
	const char *glob;
	struct buf name;    /* Of the first function that was found. */
	struct table hosts; /* The functions that it has been inlined into. For an async one, its body. */
	bool is_async;
};

static void findings_deinit(struct findings *findings)
{
	buf_deinit(&findings->name);
	table_deinit(&findings->hosts);
}

static void add_frame_name(struct buf *out, const struct dwarf_frame *frame)
{
	if (!frame->linkage_name || !demangle(out, frame->linkage_name, strlen(frame->linkage_name)))
		buf_puts(out, frame->name ?: "");
}

static void take_frame(struct dwarf_visitor *visitor, const struct dwarf_frame *frame, const struct dwarf_frame *host)
{
	struct findings *findings = CONTAINER_OF(visitor, struct findings, visitor);
	const bool is_body = frame->name && text_starts_with(frame->name, "{async_fn#");
	AUTO_BUF struct buf name = { 0 };
	add_frame_name(&name, frame);
	if ((is_body ? !name_drop_closure(&name) : !host || findings->is_async) ||
	    !function_name_matches(findings->glob, buf_text(&name)))
		return;
	if (is_body && !findings->is_async)
		table_deinit(&findings->hosts);
	findings->is_async |= is_body;
	if (!findings->name.size)
		buf_puts(&findings->name, buf_text(&name));
	buf_resize(&name, 0);
	if (host)
		add_frame_name(&name, host);
	if (name.size)
		table_put(&findings->hosts, buf_text(&name), NULL);
}

/* `address` picks one unit. */
static void search_dwarf(struct module *module, const char *glob, uint64_t address, struct findings *out)
{
	out->visitor = (struct dwarf_visitor){ .word = function_required_word(glob), .visit = take_frame };
	out->glob = glob;
	symbolizer_visit_dwarf(module->symbolizer, module->elf, address, &out->visitor);
}

/* The body of the async function of this name, if it has a symbol. */
static const char *find_async_body(struct module *module, const char *glob)
{
	AUTO_FREE char *closures = xasprintf("%s.{*closure*}", glob);
	AUTO_VEC struct function_matches bodies = { 0 };
	module_match_spelt(module, closures, function_required_word(glob), &bodies);
	VEC_FOR (body, &bodies) {
		AUTO_BUF struct buf outer = { 0 };
		buf_puts(&outer, function_name(module, *body));
		if (name_drop_closure(&outer) && function_name_matches(glob, buf_text(&outer)) &&
		    function_checks_resumption(module, *body))
			return function_name(module, *body);
	}
	return NULL;
}

static void add_hosts(struct buf *out, const struct table *hosts)
{
	const size_t count = hosts->entries.count;
	for (size_t i = 0; i < MIN(count, NAMES_SHOWN); i++)
		buf_printf(out, "%s%s", i ? ", " : "", (const char *)hosts->entries.items[i].key);
	if (count > NAMES_SHOWN)
		buf_printf(out, " and %zu more", count - NAMES_SHOWN);
}

static void describe_async(struct buf *out, const char *name, const char *body, const struct table *hosts)
{
	buf_printf(out,
		   "%s is an async function: a call only builds a future, and the work is done when that is polled",
		   name);
	if (body) {
		buf_printf(out, "\nits body is %s, which runs once for each poll, and not while it awaits", body);
	} else if (hosts->entries.count) {
		buf_puts(out, "\nits body has been inlined into ");
		add_hosts(out, hosts);
	}
	buf_puts(out,
		 "\ndowse latency times it from its first poll to its completion, if it is in an executable that was "
		 "built with debug = 1 or 2");
}

static bool explain_in(struct module *module, const char *glob, bool is_named, struct buf *out)
{
	AUTO(findings_deinit) struct findings findings = { 0 };
	const char *body = find_async_body(module, glob);
	if (body) {
		buf_puts(&findings.name, body);
		findings.is_async = name_drop_closure(&findings.name);
	} else if (is_named || module->is_executable || elf_has_dwarf(module->elf)) {
		search_dwarf(module, glob, WHOLE_FILE, &findings);
	}
	if (findings.is_async) {
		describe_async(out, buf_text(&findings.name), body, &findings.hosts);
	} else if (findings.name.size) {
		buf_printf(out, "%s has no code of its own in %s: it has been inlined into ", buf_text(&findings.name),
			   module->name);
		add_hosts(out, &findings.hosts);
		buf_puts(out,
			 "\ntrace a function that it is in, or rebuild with __attribute__((noinline)) on it, or in "
			 "Rust #[inline(never)]");
	}
	return out->size;
}

static bool is_searched(const struct module *module, const char *field)
{
	if (!strchr(field, '/'))
		return module_matches(module, field);
	AUTO_FREE char *path = realpath(field, NULL);
	return path && text_equal(path_basename(path), module->name);
}

/* As in the suggestions, a name may have been written without its path. */
static void explain(struct modules *modules, const struct probe_pattern *pattern, struct buf *out)
{
	AUTO_FREE char *in_path = xasprintf("*.%s", pattern->function);
	AUTO_VEC struct function_matches better = { 0 };
	TABLE_FOR (entry, &modules->by_identity) {
		if (!is_searched(entry->pointer, pattern->module))
			continue;
		module_match_functions(entry->pointer, pattern->function, &better);
		if (better.count || explain_in(entry->pointer, pattern->function, *pattern->module, out))
			return;
	}
	TABLE_FOR (entry, &modules->by_identity) {
		if (is_searched(entry->pointer, pattern->module))
			module_match_spelt(entry->pointer, in_path, function_required_word(in_path), &better);
	}
	TABLE_FOR (entry, &modules->by_identity) {
		if (!better.count && is_searched(entry->pointer, pattern->module) &&
		    explain_in(entry->pointer, in_path, *pattern->module, out))
			return;
	}
}

/* Only what is quick: the function's own unit, in DWARF that is in the file itself. Returns whether it is async. */
static bool review_function(const struct user_probe *user, struct buf *out)
{
	struct module *module = user->module;
	const char *name = function_name(module, user->function);
	AUTO_FREE char *glob = function_glob_of(name);
	AUTO(findings_deinit) struct findings findings = { 0 };
	const char *body = find_async_body(module, glob);
	if (body && !function_only_builds(module, user->function))
		body = NULL;
	if (!body && elf_has_dwarf(module->elf))
		search_dwarf(module, glob, user->function->address, &findings);
	if (!body && !findings.name.size)
		return false;
	buf_resize(out, 0);
	if (body || findings.is_async) {
		describe_async(out, name, body, &findings.hosts);
		return true;
	}
	buf_printf(out, "some calls of %s will not be seen: it has also been inlined into ", name);
	add_hosts(out, &findings.hosts);
	return false;
}

static void remark_on_polls(struct provider_context *context, const struct probe_list *matches, struct buf *out)
{
	VEC_FOR (probe, matches) {
		const struct user_probe *user = (*probe)->data;
		if ((*probe)->owner != context->provider || user->kind != USER_RESULT ||
		    !function_is_async_body(context, user->module, user->function))
			continue;
		buf_printf(
			out,
			"%s%s has the body of an async function, block or closure: a call of such a body is only one "
			"poll, and leaves out what it awaits",
			out->size ? "\n" : "", function_name(user->module, user->function));
		return;
	}
}

struct error *hidden_review(struct provider_context *context, const struct probe_pattern *pattern,
			    const struct probe_list *matches, struct buf *remark)
{
	struct user_state *state = context->state;
	if (!state->is_started || !text_starts_with(pattern->provider, "pid") || !*pattern->function)
		return NULL;
	const char *skipped = async_functions_remark(state, pattern->function);
	if (!matches->count && !skipped)
		explain(&state->sets.modules, pattern, remark);
	size_t async_count = 0;
	for (size_t i = 0; matches->count <= MOST_REVIEWED && i < matches->count; i++) {
		const struct user_probe *user = matches->items[i]->data;
		/* Whoever writes out a mangled symbol knows what it is. */
		if (matches->items[i]->owner == context->provider && user->kind <= USER_OFFSET &&
		    (!text_equal(pattern->function, user->function->name) ||
		     function_name(user->module, user->function) == user->function->name))
			async_count += review_function(user, remark);
	}
	/* Its calls can be counted, but their times would pass for those of the work. */
	if (async_count && async_count == matches->count && text_equal(pattern->name, "result"))
		return error_new("%s", buf_text(remark));
	if (skipped)
		buf_printf(remark, "%s%s", remark->size ? "\n" : "", skipped);
	remark_on_polls(context, matches, remark);
	return NULL;
}
