/* The probes of the async provider. A probe has no site of its own: it is a row that the sites' steps fire. */
#include "trace/provider/async/async.h"

#include "base/text.h"
#include "trace/provider/async/state.h"
#include "trace/provider/catalog.h"

static const char *const probe_names[TASK_PROBES] = {
	[TASK_PROBE_SPAWN] = "spawn",	      [TASK_PROBE_START] = "poll-start",
	[TASK_PROBE_DONE] = "poll-done",      [TASK_PROBE_WAKE] = "wake",
	[TASK_PROBE_COMPLETE] = "complete",   [TASK_PROBE_DROP_START] = "drop-start",
	[TASK_PROBE_DROP_DONE] = "drop-done", [TASK_PROBE_HAND_OVER] = "hand-over",
};

/* A task has the name that its first frame has. */
static void name_methods(struct chains *chains, struct task_model *model)
{
	VEC_FOR (kind, &model->kinds) {
		if (kind->has_type && strstr(kind->name, "{impl#"))
			kind->name = chains_future_name(chains, model->dwarf, &kind->future);
	}
}

static struct module_tasks *tasks_in(struct provider_context *context, struct module *module)
{
	struct user_state *state = context->state;
	if (!state->async) {
		state->async = NEW(struct async_tasks);
		*state->async = (struct async_tasks){ .context = context, .chains = chains_new() };
	}
	struct table_entry *entry = table_insert(&state->async->modules, &module, sizeof(module), NULL);
	if (!entry->pointer) {
		struct module_tasks *found = entry->pointer = ARENA_NEW(context->host->arena, struct module_tasks);
		module_tasks_read(module, context->host->remarks, found);
		if (context->host->listing && found->refusal && found->model.kinds.count)
			notice(context->host->remarks, NOTICE_WARNING, "%s", found->refusal->message);
		name_methods(state->async->chains, &((struct module_tasks *)entry->pointer)->model);
	}
	return entry->pointer;
}

/* Kinds of one name share their probes. */
void async_provide(struct provider_context *context, const struct place *place, const struct probe_pattern *pattern)
{
	VEC_FOR (kind, &tasks_in(context, place->module)->model.kinds) {
		if (kind->layout.is_worker ||
		    (*pattern->function && !function_name_matches(pattern->function, kind->name)))
			continue;
		for (size_t i = 0; i < TASK_PROBES; i++) {
			if (pattern_field_matches(pattern->name, probe_names[i]))
				user_accept_in(context, place, "async", kind->name, probe_names[i],
					       (struct user_probe){ .kind = USER_ASYNC, .offset = i });
		}
	}
}

void async_explain(struct provider_context *context, const struct module_list *modules, const char *glob)
{
	AUTO_BUF struct buf best = { 0 };
	int best_rank = -1;
	VEC_FOR (module, modules) {
		if (!module_matches(*module, glob))
			continue;
		const struct module_tasks *tasks = tasks_in(context, *module);
		if (tasks->model.kinds.count)
			return;
		AUTO_BUF struct buf reason = { 0 };
		const int rank = 2 * (int)module_tasks_explain(tasks, &reason) + (*module)->is_executable;
		if (rank <= best_rank)
			continue;
		best_rank = rank;
		buf_resize(&best, 0);
		buf_puts(&best, buf_text(&reason));
	}
	if (best.size)
		probe_explain(context, "%s", buf_text(&best));
}

void async_arguments(UNUSED const struct probe *probe, struct probe_arguments *out)
{
	out->count = TASK_ARGUMENTS;
	for (uint32_t i = 0; i < TASK_ARGUMENTS; i++)
		out->items[i] = (struct probe_argument){ .index = i, .native = "uint64_t" };
	out->items[1] = (struct probe_argument){ .index = 1, .native = "char *", .translated = "string" };
}

void async_foresee(struct async_tasks *tasks, struct probe_needs needs)
{
	tasks->wants_chains |= needs.arguments >> TASK_CHAIN_ARGUMENT & 1;
}

static void add_awaits(struct async_tasks *tasks, struct module_tasks *found)
{
	struct task_model *model = &found->model;
	bool has_types = false, has_futures = false;
	VEC_FOR (kind, &model->kinds) {
		has_types |= kind->has_type;
		has_futures |= kind->class != TASK_BLOCKING;
		if (kind->has_type && !found->has_awaits)
			kind->layout.awaits = chains_add_future(tasks->chains, model->dwarf, &kind->future);
	}
	found->has_awaits = true;
	if (has_types || !has_futures || tasks->has_told_of_types)
		return;
	tasks->has_told_of_types = true;
	notice(tasks->context->host->remarks, NOTICE_WARNING,
	       "%s has no types in its debug information: to see what its tasks await, set debug = 2 in Cargo.toml's "
	       "profile, or run `cargo dowse --async`",
	       model->module->name);
}

static void number_kinds(struct async_tasks *tasks, const struct task_group *group)
{
	VEC_FOR (kind, &group->tasks->model.kinds) {
		struct kind_row row = { .layout = kind->layout,
					.is_block_on = kind->class == TASK_BLOCK_ON,
					.is_launched = process_set_is_launched(group->set) };
		for (size_t i = 0; i < TASK_PROBES; i++)
			row.rows[i] = NO_TASK_ROW;
		VEC_PUSH(&tasks->kinds, { .kind = kind, .row = row });
	}
}

/* NULL if its sites could fire twice in one process. */
static const struct task_group *group_of(struct hook *hook, const struct probe *probe)
{
	struct async_tasks *tasks = ((struct user_state *)hook->context->state)->async;
	const struct user_probe *user = probe->data;
	struct module_tasks *found = tasks_in(hook->context, user->module);
	VEC_FOR (group, &tasks->groups) {
		if (group->tasks != found)
			continue;
		if (group->set == user->set && group->hook == hook)
			return group;
		if (group->set == user->set || group->set->pid == EVERY_PROCESS || user->set->pid == EVERY_PROCESS)
			return NULL;
	}
	const struct task_group *group = VEC_PUSH(&tasks->groups, { .set = user->set,
								    .tasks = found,
								    .hook = hook,
								    .probe = probe,
								    .first_kind = tasks->kinds.count + 1 });
	module_tasks_tell_of_gaps(found, hook->context->host->notices);
	if (tasks->wants_chains)
		add_awaits(tasks, found);
	number_kinds(tasks, group);
	places_add(group);
	return group;
}

void async_enable(struct hook *hook, const struct probe *probe, struct hook_list *hooks)
{
	struct async_tasks *tasks = ((struct user_state *)hook->context->state)->async;
	const struct user_probe *user = probe->data;
	if (!tasks->groups.count)
		task_table_watch_processes(hook->context, hooks);
	const struct task_group *group = group_of(hook, probe);
	if (!group) {
		sites_refuse(hook, probe, "another description already follows these tasks");
		return;
	}
	const uint32_t row = sites_add_row(hook, probe, &(struct user_site){ .kind = SITE_TASK });
	for (size_t i = 0; i < group->tasks->model.kinds.count; i++) {
		struct numbered_kind *numbered = &tasks->kinds.items[group->first_kind - 1 + i];
		if (text_equal(numbered->kind->name, probe->function))
			numbered->row.rows[user->offset] = row;
	}
}

struct async_tasks *async_tasks_of(struct probe_catalog *catalog)
{
	struct async_tasks *tasks = user_state_of(catalog)->async;
	return tasks && tasks->groups.count ? tasks : NULL;
}

struct chains *async_chains(struct async_tasks *tasks)
{
	return tasks->chains;
}

const struct task_kind *async_kind(const struct async_tasks *tasks, uint64_t number)
{
	return number - 1 < tasks->kinds.count ? tasks->kinds.items[number - 1].kind : NULL;
}

void async_free(struct async_tasks *tasks)
{
	if (!tasks)
		return;
	task_table_deinit(tasks);
	chains_free(tasks->chains);
	TABLE_FOR (entry, &tasks->modules)
		module_tasks_deinit(entry->pointer);
	table_deinit(&tasks->modules);
	vec_deinit(&tasks->groups);
	vec_deinit(&tasks->kinds);
	free(tasks);
}
