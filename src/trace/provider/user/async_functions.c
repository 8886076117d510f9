#include "trace/provider/user/async_functions.h"

#include "base/text.h"
#include "binary/future/name.h"
#include "binary/object/dwarf.h"
#include "binary/object/dwarf_name.h"
#include "binary/symbol/demangle.h"
#include "d/option/options.h"
#include "trace/provider/user/async_steps.h"
#include "trace/provider/user/callee.h"
#include "trace/provider/user/sites.h"

struct matcher {
	struct dwarf_visitor visitor;
	struct module *module;
	const char *field;
	struct table by_symbol; /* NULL for a body that does not match. */
	struct table by_name;
};

/* Where its last part starts, if that is a closure, or NULL. In v0, generic arguments follow an async closure's body.
 */
static const char *find_closure(const char *name)
{
	const char *last = NULL;
	size_t depth = 0;
	for (const char *at = name; *at; at++) {
		depth += *at == '<';
		depth -= depth && *at == '>' && at[-1] != '-';
		if (!depth && text_starts_with(at, "::") && at[2] != '<')
			last = at;
	}
	return last && last[2] == '{' ? last : NULL;
}

bool name_drop_closure(struct buf *name)
{
	const char *text = buf_text(name), *closure = find_closure(text);
	if (closure)
		buf_resize(name, closure - text);
	return closure;
}

static bool helps_to_build(const char *callee)
{
	static const char *const words[] = {
		"memcpy", "alloc", "memalign", "drop_in_place", "panic", "_Unwind_Resume"
	};
	for (size_t i = 0; i < ARRAY_LEN(words); i++) {
		if (strstr(callee, words[i]))
			return true;
	}
	return false;
}

bool function_only_builds(struct module *module, const struct function_symbol *function)
{
	AUTO(body_deinit) struct body body;
	body_read(module, function->address, function->size, &body);
	const struct instruction *naming = NULL; /* A callee may be loaded into a register first. */
	VEC_FOR (instruction, &body.instructions) {
		if (instruction->reads_reference || (instruction->is_call && instruction->target))
			naming = instruction;
		if (instruction->is_call && (!naming || !helps_to_build(callee_name(module, naming))))
			return false;
	}
	return !body.doubt;
}

static const struct function_symbol *function_named(struct module *module, const char *name)
{
	AUTO_FREE char *glob = function_glob_of(name);
	AUTO_VEC struct function_matches functions = { 0 };
	module_match_spelt(module, glob, function_required_word(glob), &functions);
	VEC_FOR (function, &functions) {
		if (text_equal(function_name(module, *function), name))
			return *function;
	}
	return NULL;
}

/* The last is the copy of an async closure's body that takes what it has captured by value. */
static bool names_body(const char *name)
{
	return name && (text_starts_with(name, "{async_fn#") || text_starts_with(name, "{async_block#") ||
			text_starts_with(name, "{async_closure#") || text_starts_with(name, "{synthetic#"));
}

/* A legacy symbol does not number the closures around the body. DWARF does, but is slow to say. */
static char *label_of(const struct dwarf_frame *frame, const char *body, const char *outer)
{
	AUTO_BUF struct buf spelling = { 0 };
	const bool is_copy = text_starts_with(frame->name, "{synthetic#");
	if (is_copy || strstr(outer, "{{closure}}"))
		entry_add_path(&spelling, frame->entry);
	else
		buf_printf(&spelling, "%s::%s", outer, frame->name);
	if (is_copy && name_drop_closure(&spelling))
		buf_puts(&spelling, "::{async_closure#0}");
	const char *text = buf_text(&spelling);
	return strstr(text, "{impl#") ? future_name_by_symbol(text, body) : future_name(text);
}

/* Whether the field's start, up to any wildcard or number, is that of the body's label. */
static bool may_match_label(const char *field, const char *body)
{
	AUTO_FREE char *start = xasprintf("%.*s*", (int)strcspn(field, "*?[\\{#"), field);
	AUTO_FREE char *label = future_name(body);
	return function_name_matches(start, label);
}

static struct async_function *function_of_body(struct matcher *matcher, const struct dwarf_frame *frame)
{
	struct module *module = matcher->module;
	const char *symbol = frame->linkage_name, *field = matcher->field;
	AUTO_BUF struct buf body = { 0 };
	AUTO_BUF struct buf outer = { 0 };
	if (!demangle(&body, symbol, strlen(symbol)))
		return NULL;
	buf_puts(&outer, buf_text(&body));
	if (!name_drop_closure(&outer))
		return NULL;
	const bool is_function = text_starts_with(frame->name, "{async_fn#");
	const bool is_first_block = text_starts_with(frame->name, "{async_block#0}") && !find_closure(buf_text(&outer));
	const bool is_named = pattern_field_matches(field, symbol) || function_name_matches(field, buf_text(&body)) ||
			      ((is_function || is_first_block) && function_name_matches(field, buf_text(&outer)));
	if (!is_named && !may_match_label(field, buf_text(&body)))
		return NULL;
	AUTO_FREE char *label = label_of(frame, buf_text(&body), buf_text(&outer));
	AUTO_FREE char *numbered = xasprintf("%s%s", label, is_first_block ? "#0" : "");
	if (!is_named && !function_name_matches(field, label) && !function_name_matches(field, numbered))
		return NULL;

	/* One that only returns its block, as #[async_trait] writes a method, counts as an async function. */
	const struct function_symbol *plain = is_first_block ? function_named(module, buf_text(&outer)) : NULL;
	const bool is_whole = is_function || (plain && function_only_builds(module, plain));
	const char *name = is_whole ? buf_text(&outer) : numbered;
	struct async_function *function = table_get(&matcher->by_name, name);
	if (!function) {
		function = ARENA_NEW(module->arena, struct async_function);
		function->name = arena_strdup(module->arena, name);
		function->label = arena_strdup(module->arena, label);
		function->has_namesake = plain && !is_whole;
		table_put(&matcher->by_name, function->name, function);
	}
	ARENA_PUSH(module->arena, &function->symbols, arena_strdup(module->arena, symbol));
	return function;
}

static void take_frame(struct dwarf_visitor *visitor, const struct dwarf_frame *frame,
		       UNUSED const struct dwarf_frame *host)
{
	struct matcher *matcher = CONTAINER_OF(visitor, struct matcher, visitor);
	const char *symbol = frame->linkage_name;
	if (!symbol || !names_body(frame->name))
		return;
	bool is_new;
	struct table_entry *entry = table_insert(&matcher->by_symbol, symbol, strlen(symbol), &is_new);
	if (is_new)
		entry->pointer = function_of_body(matcher, frame);
	struct async_function *function = entry->pointer;
	if (function && !VEC_CONTAINS(&function->hosts, visitor->function_address))
		ARENA_PUSH(matcher->module->arena, &function->hosts, visitor->function_address);
}

bool module_has_rust(struct module *module)
{
	AUTO_VEC struct function_matches functions = { 0 };
	module_match_spelt(module, "core.panicking.panic*", "panicking", &functions);
	return functions.count;
}

void async_functions_match(struct module *module, const char *field, struct async_functions *out)
{
	/* Reading all of a module's DWARF is slow. */
	if (!module_has_rust(module))
		return;
	const char *word = strpbrk(field, "{#") ? "" : function_required_word(field);
	struct matcher matcher = { .visitor = { .word = word, .visit = take_frame }, .module = module, .field = field };
	symbolizer_visit_dwarf(module->symbolizer, module->elf, 0, &matcher.visitor);
	TABLE_FOR (entry, &matcher.by_name)
		VEC_PUSH(out, entry->pointer);
	table_deinit(&matcher.by_symbol);
	table_deinit(&matcher.by_name);
}

bool async_functions_have_body(const struct async_functions *functions, const struct function_symbol *function)
{
	VEC_FOR (async, functions) {
		VEC_FOR (symbol, &(*async)->symbols) {
			if (text_starts_with(function->name, *symbol))
				return true;
		}
	}
	return false;
}

/* Every async body panics if it is polled once too often. Older compilers pass the message themselves. */
bool function_checks_resumption(struct module *module, const struct function_symbol *function)
{
	static const char message[] = "`async fn` resumed after";
	AUTO(body_deinit) struct body body;
	body_read(module, function->address, function->size, &body);
	/* From the end, where the panics are. */
	for (size_t i = body.instructions.count; i--;) {
		const struct instruction *at = &body.instructions.items[i];
		struct reader bytes;
		if (at->is_call && strstr(callee_name(module, at), "async_fn_resumed"))
			return true;
		if (at->reference && elf_bytes_at(module->elf, at->reference, &bytes) &&
		    reader_left(&bytes) >= strlen(message) && memcmp(bytes.at, message, strlen(message)) == 0)
			return true;
	}
	return false;
}

/* What is kept of a module. Equal probes must have equal data, however often they are matched. */
struct async_module {
	struct table by_name;
	struct table by_field; /* Of struct async_functions. */
	struct table returns;
	struct table remarks; /* By field: on the bodies that were skipped. */
	struct dwarf_index *dwarf;
};

static struct async_module *async_module_of(struct provider_context *context, struct module *module)
{
	struct user_state *state = context->state;
	struct table_entry *entry = table_insert(&state->async_modules, &module, sizeof(struct module *), NULL);
	return entry->pointer = entry->pointer ?: ARENA_NEW(module->arena, struct async_module);
}

void async_modules_deinit(struct table *modules)
{
	TABLE_FOR (entry, modules) {
		struct async_module *known = entry->pointer;
		table_deinit(&known->by_name);
		table_deinit(&known->by_field);
		table_deinit(&known->returns);
		table_deinit(&known->remarks);
		dwarf_index_free(known->dwarf);
	}
	table_deinit(modules);
}

static struct dwarf_index *dwarf_of(struct async_module *known, struct module *module)
{
	return known->dwarf = known->dwarf ?: symbolizer_open_dwarf(module->symbolizer, module->elf, true);
}

bool function_is_async_body(struct provider_context *context, struct module *module,
			    const struct function_symbol *function)
{
	const char *name = function_name(module, function);
	/* Older compilers wrap each body in one, and mostly inline it there. */
	if (text_starts_with(name, "<core::future::from_generator::GenFuture<") && text_ends_with(name, "::poll"))
		return true;
	if (!find_closure(name) || !module_has_rust(module))
		return false;
	struct dwarf_index *dwarf = dwarf_of(async_module_of(context, module), module);
	Dwarf_Die entry;
	if (dwarf && dwarf_index_function(dwarf, function->address, &entry))
		return names_body(entry_name(&entry));
	return function_checks_resumption(module, function);
}

/* Returns why it has added no sites, or NULL. */
static const char *examine_host(struct async_module *known, struct module *module, struct async_function *function,
				uint64_t address)
{
	if (!dwarf_of(known, module))
		return "its lines cannot be read";
	AUTO(body_deinit) struct body host;
	body_read(module, address, module_function_size(module, address), &host);
	const struct step_search search = {
		.host = &host, .dwarf = known->dwarf, .symbols = &function->symbols, .returns = &known->returns
	};
	AUTO_VEC struct step_sites sites = { 0 };
	const char *doubt = async_steps_find(&search, &sites);
	VEC_FOR (site, &sites)
		doubt = doubt ?: site->at.refusal;
	for (size_t i = 0; !doubt && i < sites.count; i++)
		ARENA_PUSH(module->arena, &function->sites, sites.items[i]);
	return doubt;
}

static void examine(struct async_module *known, struct module *module, struct async_function *function)
{
	size_t lost = 0;
	VEC_FOR (address, &function->hosts) {
		const char *doubt = examine_host(known, module, function, *address);
		const struct function_symbol *host = module_function_at(module, *address);
		if (doubt && !lost++)
			function->doubt =
				arena_printf(module->arena, "in %s, %s",
					     host ? function_name(module, host) : "a function with no name", doubt);
	}
	if (lost && function->sites.count)
		function->doubt =
			arena_printf(module->arena, "%zu of the %zu copies of its body cannot be followed: %s", lost,
				     function->hosts.count, function->doubt);
}

static const struct async_functions *functions_of(struct async_module *known, struct module *module, const char *field)
{
	struct async_functions *functions = table_get(&known->by_field, field);
	if (functions)
		return functions;
	AUTO_VEC struct async_functions found = { 0 };
	async_functions_match(module, field, &found);
	functions = ARENA_NEW(module->arena, struct async_functions);
	VEC_FOR (function, &found) {
		if (!table_get(&known->by_name, (*function)->name)) {
			examine(known, module, *function);
			table_put(&known->by_name, (*function)->name, *function);
		}
		ARENA_PUSH(module->arena, functions, table_get(&known->by_name, (*function)->name));
	}
	table_put(&known->by_field, field, functions);
	return functions;
}

struct error *async_functions_provide(struct provider_context *context, const struct place *place, const char *field)
{
	const struct async_functions *functions =
		functions_of(async_module_of(context, place->module), place->module, field);
	VEC_FOR (function, functions) {
		if (functions->count == 1 && !(*function)->sites.count && !(*function)->has_namesake)
			return error_hint(error_new("cannot tell where the calls of %s begin and end: %s",
						    (*function)->name, (*function)->doubt),
					  ASYNC_REMEDY);
		user_accept(context, place, "pid", "step",
			    (struct user_probe){ .kind = USER_STEP, .async = *function });
	}
	return NULL;
}

void async_functions_skip_bodies(struct provider_context *context, struct module *module, const char *field,
				 struct function_matches *functions)
{
	const struct d_options *options = context->host->options;
	if (options->asyncbodies == BODIES_PROBE)
		return;
	struct async_module *known = async_module_of(context, module);
	const bool has_steps = options->asyncbodies == BODIES_STEP && module->is_executable;
	const char *first = NULL;
	size_t kept = 0, lost = 0;
	VEC_FOR (function, functions) {
		if (has_steps && async_functions_have_body(functions_of(known, module, field), *function))
			continue;
		if (!function_is_async_body(context, module, *function))
			functions->items[kept++] = *function;
		else if (!lost++)
			first = function_name(module, *function);
	}
	functions->count = kept;
	if (!lost || table_get(&known->remarks, field))
		return;
	AUTO_FREE char *more = lost > 1 ? xasprintf(", like %zu more,", lost - 1) : xstrdup("");
	char *remark = arena_printf(
		module->arena,
		"%s%s is left out: it has the body of an async function, block or closure, so a call of it is only one "
		"poll\nsuch a body is timed from its first poll to its completion only in the program's own "
		"executable, "
		"built with debug = 1 or 2",
		first, more);
	table_put(&known->remarks, field, remark);
	/* No review follows a late match. */
	if (((const struct user_state *)context->state)->is_tracing)
		notice(context->host->remarks, NOTICE_WARNING, "%s", remark);
}

const char *async_functions_remark(const struct user_state *state, const char *field)
{
	TABLE_FOR (entry, &state->async_modules) {
		const char *remark = table_get(&((const struct async_module *)entry->pointer)->remarks, field);
		if (remark)
			return remark;
	}
	return NULL;
}

void async_function_enable(struct hook *hook, const struct probe *probe)
{
	const struct user_probe *user = probe->data;
	const struct user_state *state = hook->context->state;
	const struct async_function *function = user->async;
	const char *refusal = function->sites.count ? NULL : function->doubt;
	VEC_FOR (site, &function->sites) {
		if (site->at.is_call && site->at.is_emulated && state->meets_shadow_stack)
			refusal = "a probe on one of its calls would break the shadow stack";
	}
	if (refusal) {
		sites_refuse(hook, probe, refusal);
		return;
	}
	if (function->doubt)
		notice(hook->context->host->notices, NOTICE_WARNING, "some calls of %s will not be seen: %s",
		       function->name, function->doubt);
	VEC_FOR (site, &function->sites) {
		struct user_site row = { .kind = SITE_USDT };
		for (size_t i = 0; i < FIRING_ARGS; i++)
			row.arguments[i] =
				i < STEP_ARGUMENTS ? site->arguments[i] : operand_of_register(NO_REGISTER, 8);
		sites_add(hook, probe, site->at.address, &row);
	}
}
