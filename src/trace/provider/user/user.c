/*
 * The provider and module fields of a description say where to look:
 *
 *	python1234:		in that process			pid1234:
 *	python*:		in every process, now and later
 *	python:/usr/bin/x	in every process that runs it	pid:/usr/bin/x
 *	python1234:/lib/x.so	in that process, once loaded	pid1234:/lib/x.so
 *	python: or *: or :	in the targets
 */
#include "trace/provider/user/user.h"

#include <ctype.h>
#include <limits.h>

#include "base/text.h"
#include "d/option/options.h"
#include "system/kernel/uprobe.h"
#include "trace/provider/async/async.h"
#include "trace/provider/catalog.h"
#include "trace/provider/user/async_functions.h"
#include "trace/provider/user/hidden.h"
#include "trace/provider/user/leeway.h"
#include "trace/provider/user/sites.h"

static struct process_sets *sets_of(struct provider_context *context)
{
	struct user_state *state = context->state;
	if (!state->is_started)
		process_sets_init(&state->sets, context->host);
	state->is_started = true;
	return &state->sets;
}

bool user_has_multi_links(struct provider_context *context)
{
	struct user_state *state = context->state;
	if (!state->has_tried_multi_links)
		state->has_multi_links = uprobe_multi_works();
	state->has_tried_multi_links = true;
	return state->has_multi_links;
}

const char *user_function_name(struct provider_context *context, struct module *module,
			       const struct function_symbol *function)
{
	if (!function)
		return "";
	return context->host->options->mangled ? function->name : function_name(module, function);
}

void user_accept(struct provider_context *context, const struct place *place, const char *provider, const char *name,
		 struct user_probe probe)
{
	const char *function =
		probe.async ? probe.async->name : user_function_name(context, place->module, probe.function);
	user_accept_in(context, place, provider, function, name, probe);
}

void user_accept_in(struct provider_context *context, const struct place *place, const char *provider,
		    const char *function, const char *name, struct user_probe probe)
{
	struct user_state *state = context->state;
	probe.set = place->set;
	probe.module = place->module;
	probe.is_by_path = place->path != NULL;
	struct probe offer = {
		.module = place->path ?: place->module->name,
		.function = function,
		.name = name,
		.pid = place->set->pid,
		.data = table_insert(&state->probes, &probe, sizeof(probe), NULL)->key,
	};
	AUTO_FREE char *with_pid = xasprintf("%s%d", provider, place->set->pid);
	offer.provider = place->set->pid == EVERY_PROCESS ? provider : with_pid;
	probe_accept(context, &offer);
}

static struct error *provide_in(struct provider_context *context, const struct place *place,
				const struct probe_pattern *pattern)
{
	/* Finding tasks takes a while, so no glob includes them. */
	if (text_equal(pattern->provider, "async"))
		async_provide(context, place, pattern);
	const bool is_pid = text_equal(pattern->provider, "pid");
	if (is_pid && text_equal(pattern->name, "step"))
		return async_functions_provide(context, place, *pattern->function ? pattern->function : "*");
	if (is_pid)
		return pid_provide(context, place, pattern);
	usdt_provide(context, place, pattern);
	return NULL;
}

static struct error *provide_by_path(struct provider_context *context, pid_t pid, const struct probe_pattern *pattern)
{
	const struct user_state *state = context->state;
	if (state->is_tracing)
		return NULL;
	struct process_sets *sets = sets_of(context);
	struct place place = { .set = process_sets_get(sets, pid), .path = pattern->module };
	TRY(modules_open(&sets->modules, place.path, &place.module));
	if (pid != EVERY_PROCESS)
		TRY(process_set_read(place.set));
	TRY(provide_in(context, &place, pattern));
	if (text_equal(pattern->provider, "async"))
		async_explain(context, &(struct module_list){ .items = &place.module, .count = 1 }, "");
	return pid_provide_downloaded(context, &place, pattern);
}

static struct error *provide_in_process(struct provider_context *context, pid_t pid,
					const struct probe_pattern *pattern)
{
	struct process_set *set = process_sets_get(sets_of(context), pid);
	TRY(process_set_read(set));
	late_note_description(&((struct user_state *)context->state)->late, set, pattern);
	for (size_t i = set->first_new; i < set->modules.count; i++) {
		if (module_matches(set->modules.items[i], pattern->module))
			TRY(provide_in(context, &(struct place){ set, set->modules.items[i] }, pattern));
	}
	VEC_FOR (module, &set->modules) {
		if (module_matches(*module, pattern->module))
			TRY(pid_provide_downloaded(context, &(struct place){ set, *module }, pattern));
	}
	if (text_equal(pattern->provider, "async") && !context->catalog->matches->count && !set->all->watch)
		async_explain(context, &set->modules, pattern->module);
	return NULL;
}

static void explain_absence(struct provider_context *context, pid_t pid, const char *kind, const char *wanted,
			    const struct table *present)
{
	AUTO_BUF struct buf names = { 0 };
	TABLE_FOR (entry, present)
		buf_printf(&names, ", %s%s", names.size ? "" : "but ", (const char *)entry->key);
	probe_explain(context, "process %d has no %s %s%s; -Z waits for code that is loaded later", pid, kind, wanted,
		      buf_text(&names));
}

/* If it is the module or the provider that the process lacks, says which it has. */
static void explain_process(struct provider_context *context, pid_t pid, const struct probe_pattern *pattern)
{
	AUTO(table_deinit) struct table modules = { 0 };
	AUTO(table_deinit) struct table usdt_providers = { 0 };
	bool has_module = false,
	     has_provider = text_equal(pattern->provider, "pid") || text_equal(pattern->provider, "async");
	VEC_FOR (module, &process_sets_get(sets_of(context), pid)->modules) {
		has_module |= module_matches(*module, pattern->module);
		table_put(&modules, (*module)->name, NULL);
		VEC_FOR (note, module_notes(*module)) {
			has_provider |= pattern_field_matches(pattern->provider, note->provider);
			table_put(&usdt_providers, note->provider, NULL);
		}
	}
	if (!modules.entries.count)
		probe_explain(context, "process %d has no 64-bit code that dowse may read", pid);
	else if (!has_module)
		explain_absence(context, pid, "module", pattern->module, &modules);
	else if (!has_provider)
		explain_absence(context, pid, "provider", pattern->provider, &usdt_providers);
}

/* To trace, one probe stands for all processes, since it must be in place before a new one starts. */
static struct error *list_in_every_process(struct provider_context *context, const struct probe_pattern *pattern)
{
	struct process_sets *sets = sets_of(context);
	struct process_set *every = process_sets_get(sets, EVERY_PROCESS);
	TRY(process_set_read(every));
	VEC_FOR (module, &every->modules) {
		AUTO_VEC struct int_list pids = { 0 };
		if (module_matches(*module, pattern->module))
			process_sets_find_users(sets, *module, &pids);
		VEC_FOR (pid, &pids)
			usdt_provide(context, &(struct place){ process_sets_get(sets, *pid), *module }, pattern);
	}
	return NULL;
}

/* Where the process id starts in the provider field, or its length if it has none. */
static size_t find_pid(const struct provider_host *host, const char *field)
{
	/* The provider's own name may end in a digit. */
	VEC_FOR (target, &host->targets) {
		AUTO_FREE char *digits = xasprintf("%d", *target);
		if (text_ends_with(field, digits) &&
		    (!text_starts_with(field, "pid") || !isdigit((unsigned char)field[3])))
			return strlen(field) - strlen(digits);
	}
	size_t start = strlen(field);
	while (start > 0 && isdigit((unsigned char)field[start - 1]))
		start--;
	return start;
}

static bool could_mean_other_provider(const char *glob)
{
	for (const struct provider *const *provider = providers; *provider; provider++) {
		if (pattern_field_matches(glob, (*provider)->name))
			return true;
	}
	return false;
}

/* Nearly every script has one of these, and it should not cost a look at the targets. */
static bool is_built_in_name(const char *name)
{
	return text_equal(name, "BEGIN") || text_equal(name, "END") || text_equal(name, "ERROR") ||
	       text_starts_with(name, "tick-") || text_starts_with(name, "profile-");
}

/* A target that cannot be read is no error, since the description may be meant for another provider. */
static void provide_in_targets(struct provider_context *context, const struct probe_pattern *pattern)
{
	VEC_FOR (target, &context->host->targets)
		error_free(provide_in_process(context, *target, pattern));
}

static struct error *provide_without_pid(struct provider_context *context, const struct probe_pattern *pattern)
{
	const char *glob = pattern->provider;
	if (text_equal(glob, "pid") || text_equal(glob, "pid*")) {
		probe_explain(context,
			      "write pid$target or pid1234 for one process, or pid:/path/of/file:%s:%s for all",
			      pattern->function, pattern->name);
	} else if (!*glob || text_equal(glob, "*")) {
		if (!is_built_in_name(pattern->name))
			provide_in_targets(context, pattern);
	} else if (could_mean_other_provider(glob)) {
		return NULL;
	} else if (text_ends_with(glob, "*")) {
		TRY(context->host->listing ? list_in_every_process(context, pattern)
					   : provide_in_process(context, EVERY_PROCESS, pattern));
		probe_explain(context, "no running process has such a probe; -Z waits for one that does");
	} else {
		provide_in_targets(context, pattern);
	}
	return NULL;
}

static struct error *provide(struct provider_context *context, const struct probe_pattern *pattern)
{
	const char *field = pattern->provider;
	size_t name_length = find_pid(context->host, field);
	AUTO_FREE char *name = xstrndup(field, name_length);
	struct probe_pattern rest = *pattern;
	rest.provider = name;

	long pid = strtol(field + name_length, NULL, 10);
	if (field[name_length] && (!name_length || pid <= 0 || pid > INT_MAX)) {
		probe_explain(context, "%s is not a provider's name followed by a process id", field);
		return NULL;
	}
	if (strchr(pattern->module, '/'))
		return provide_by_path(context, pid, &rest);
	if (!pid)
		return provide_without_pid(context, pattern);
	TRY(provide_in_process(context, pid, &rest));
	explain_process(context, pid, &rest);
	return NULL;
}

static struct error *arguments(UNUSED struct provider_context *context, const struct probe *probe,
			       struct probe_arguments *out)
{
	const struct user_probe *user = probe->data;
	if (user->kind == USER_USDT)
		usdt_arguments(probe, out);
	else if (user->kind == USER_ASYNC)
		async_arguments(probe, out);
	return NULL;
}

static void foresee(struct provider_context *context, const struct probe *probe, struct probe_needs needs)
{
	leeway_note(context, probe, needs);
	if (((const struct user_probe *)probe->data)->kind == USER_ASYNC)
		async_foresee(((struct user_state *)context->state)->async, needs);
}

static struct error *enable(struct provider_context *context, const struct probe *probe, struct hook_list *hooks)
{
	const struct user_probe *user = probe->data;
	struct hook *hook = sites_hook(context, hooks);
	if (user->kind == USER_USDT)
		usdt_enable(hook, probe);
	else if (user->kind == USER_ASYNC)
		async_enable(hook, probe, hooks);
	else if (user->kind == USER_STEP)
		async_function_enable(hook, probe);
	else
		pid_enable(hook, probe);
	return NULL;
}

static struct error *watch(struct provider_context *context, struct provider_watch *out)
{
	struct user_state *state = context->state;
	state->is_tracing = true;
	if (!state->is_started)
		return NULL;
	int fd;
	TRY(late_start(&state->late, context, &state->sets, out));
	TRY(landings_start(&state->landings, context->host->options->lang.zdefs, out));
	TRY(process_sets_watch(&state->sets, &fd));
	if (fd >= 0)
		VEC_PUSH(&out->fds, fd);
	return NULL;
}

static void begun(struct provider_context *context)
{
	async_begin(((struct user_state *)context->state)->async);
}

static bool refresh(struct provider_context *context)
{
	struct user_state *state = context->state;
	state->has_refreshed = true;
	bool has_changed = late_refresh(&state->late, &state->sets);
	sites_attach_to_changed(context);
	landings_serve(context);
	return has_changed;
}

static void resume(struct provider_context *context)
{
	late_release(&((struct user_state *)context->state)->late);
}

static void unwatch(struct provider_context *context)
{
	struct user_state *state = context->state;
	async_end(state->async);
	hit_costs_stop(&state->costs);
	landings_finish(&state->landings, context->host->notices);
	late_finish(&state->late);
	if (state->is_tracing)
		late_report_unheld(state);
	state->is_tracing = false;
}

static void deinit(struct provider_context *context)
{
	struct user_state *state = context->state;
	async_modules_deinit(&state->async_modules);
	async_free(state->async);
	if (state->is_started)
		process_sets_deinit(&state->sets);
	sites_deinit(state);
	hit_costs_deinit(&state->costs);
	landings_deinit(&state->landings);
	table_deinit(&state->probes);
	table_deinit(&state->needs);
}

const struct provider provider_user = {
	.name = "pid",
	.state_size = sizeof(struct user_state),
	.provide = provide,
	.review = hidden_review,
	.arguments = arguments,
	.foresee = foresee,
	.enable = enable,
	.begun = begun,
	.deinit = deinit,
	.dynamic = true,
	.watch = watch,
	.refresh = refresh,
	.resume = resume,
	.unwatch = unwatch,
};

struct user_state *user_state_of(struct probe_catalog *catalog)
{
	return catalog_context(catalog, &provider_user)->state;
}

const struct modules *user_modules(struct probe_catalog *catalog)
{
	return &sets_of(catalog_context(catalog, &provider_user))->modules;
}

uint64_t user_hit_doubt(struct probe_catalog *catalog, const struct probe *probe)
{
	return probe->owner == &provider_user ? hit_costs_doubt(&user_state_of(catalog)->costs, probe) : 0;
}
