#include "trace/provider/user/async_functions.h"

#include "base/text.h"
#include "binary/object/dwarf.h"
#include "binary/symbol/demangle.h"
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

bool name_drop_closure(struct buf *name)
{
	const char *text = buf_text(name), *brace = NULL;
	for (const char *at = text; (at = strstr(at, "::{")); at++)
		brace = at;
	if (!brace || !text_ends_with(text, "}"))
		return false;
	buf_resize(name, brace - text);
	return true;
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

/* As #[async_trait] writes a method. */
static bool returns_its_block(struct module *module, const char *name)
{
	AUTO_FREE char *glob = function_glob_of(name);
	AUTO_VEC struct function_matches functions = { 0 };
	module_match_spelt(module, glob, function_required_word(glob), &functions);
	VEC_FOR (function, &functions) {
		if (text_equal(function_name(module, *function), name))
			return function_only_builds(module, *function);
	}
	return false;
}

static struct async_function *function_of_body(struct matcher *matcher, const char *symbol, bool is_block)
{
	struct arena *arena = matcher->module->arena;
	AUTO_BUF struct buf name = { 0 };
	if (!demangle(&name, symbol, strlen(symbol)) || !name_drop_closure(&name) ||
	    !function_name_matches(matcher->field, buf_text(&name)) ||
	    (is_block &&
	     (text_ends_with(buf_text(&name), "}") || !returns_its_block(matcher->module, buf_text(&name)))))
		return NULL;
	struct async_function *function = table_get(&matcher->by_name, buf_text(&name));
	if (!function) {
		function = ARENA_NEW(arena, struct async_function);
		function->name = arena_strdup(arena, buf_text(&name));
		table_put(&matcher->by_name, function->name, function);
	}
	ARENA_PUSH(arena, &function->symbols, arena_strdup(arena, symbol));
	return function;
}

static void take_frame(struct dwarf_visitor *visitor, const struct dwarf_frame *frame,
		       UNUSED const struct dwarf_frame *host)
{
	struct matcher *matcher = CONTAINER_OF(visitor, struct matcher, visitor);
	const char *name = frame->name ?: "", *symbol = frame->linkage_name;
	const bool is_block = text_starts_with(name, "{async_block#0}");
	if (!symbol || (!is_block && !text_starts_with(name, "{async_fn#")))
		return;
	bool is_new;
	struct table_entry *entry = table_insert(&matcher->by_symbol, symbol, strlen(symbol), &is_new);
	if (is_new)
		entry->pointer = function_of_body(matcher, symbol, is_block);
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
	struct matcher matcher = { .visitor = { .word = function_required_word(field), .visit = take_frame },
				   .module = module,
				   .field = field };
	symbolizer_visit_dwarf(module->symbolizer, module->elf, 0, &matcher.visitor);
	TABLE_FOR (entry, &matcher.by_name)
		VEC_PUSH(out, entry->pointer);
	table_deinit(&matcher.by_symbol);
	table_deinit(&matcher.by_name);
}

/* What is kept of a module. Equal probes must have equal data, however often they are matched. */
struct async_module {
	struct table by_name;
	struct table by_field; /* Of struct async_functions. */
	struct table returns;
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
		dwarf_index_free(known->dwarf);
	}
	table_deinit(modules);
}

/* Returns why it has added no sites, or NULL. */
static const char *examine_host(struct async_module *known, struct module *module, struct async_function *function,
				uint64_t address)
{
	known->dwarf = known->dwarf ?: symbolizer_open_dwarf(module->symbolizer, module->elf, true);
	if (!known->dwarf)
		return "its lines cannot be read";
	const struct function_symbol *symbol = module_function_at(module, address);
	AUTO(body_deinit) struct body host;
	body_read(module, address, symbol && symbol->address == address ? symbol->size : 0, &host);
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
		if (functions->count == 1 && !(*function)->sites.count)
			return error_hint(error_new("cannot tell where the calls of %s begin and end: %s",
						    (*function)->name, (*function)->doubt),
					  ASYNC_REMEDY);
		user_accept(context, place, "pid", "step",
			    (struct user_probe){ .kind = USER_STEP, .async = *function });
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
