/* Calls of async functions that began before tracing and outlast it. They may never be polled, so only chains tell. */
#include "base/text.h"
#include "command/tool/latency_async.h"

static void add_function(struct older_calls *older, struct chains *chains, struct timed_function *function,
			 const struct live_task *task, const struct watched_task *watched)
{
	size_t count = chain_count_calls(chains, task->chain, function->frame_name), counted = 0;
	for (const struct async_call *call = watched ? watched->calls : NULL; call; call = call->next) {
		if (!text_equal(call->function->frame_name, function->frame_name))
			continue;
		counted += call->is_older;
		count -= count && !call->is_older;
	}
	if (!count)
		return;
	function->older_count += count - MIN(count, counted);
	function->lingering_count += count;
	const uint64_t key[] = { (uintptr_t)function, task->chain };
	struct table_entry *entry = table_insert(&older->groups, key, sizeof(key), NULL);
	const struct lingering_calls first = { .function = function, .chain = task->chain, .example = *task };
	entry->pointer = entry->pointer ?: arena_copy(&older->arena, &first, sizeof(first));
	((struct lingering_calls *)entry->pointer)->count += count;
}

void older_calls_add(struct older_calls *older, struct chains *chains, const struct table *functions,
		     const struct live_task *task, const struct watched_task *watched)
{
	older->has_unknown_awaits |= !task->chain && !task->polling_tid;
	/* Instances of a generic function may have probes of their own, but one name in chains. */
	AUTO(table_deinit) struct table names = { 0 };
	TABLE_FOR (entry, functions) {
		struct timed_function *function = entry->pointer;
		if (!table_get(&names, function->frame_name))
			add_function(older, chains, function, task, watched);
		table_put(&names, function->frame_name, function);
	}
}

static int compare_most_first(const void *a, const void *b)
{
	return COMPARE(((const struct lingering_calls *)b)->count, ((const struct lingering_calls *)a)->count);
}

static void print_group(struct listener *listener, struct async_tasks *provider, const struct lingering_calls *group)
{
	AUTO_BUF struct buf text = { 0 };
	const char *name = group->function->frame_name, *kind = async_kind(provider, group->example.kind)->name;
	buf_printf(&text, "%llu from before tracing  ", (unsigned long long)group->count);
	text_add_printable(&text, name, strlen(name));
	buf_printf(&text, "\n    %s task %llu, ", group->count > 1 ? "as in" : "in",
		   (unsigned long long)group->example.id);
	text_add_printable(&text, kind, strlen(kind));
	buf_printf(&text, ", of process %d\n    still waiting ", group->example.pid);
	chain_describe(&text, async_chains(provider), group->chain, name);
	LISTENER_PRINT(listener, "\n%s", value_of_string(buf_text(&text)));
}

void older_calls_print(const struct older_calls *older, struct listener *listener, struct async_tasks *provider,
		       size_t top)
{
	AUTO_VEC VEC(struct lingering_calls) groups = { 0 };
	TABLE_FOR (entry, &older->groups)
		VEC_PUSH(&groups, *(const struct lingering_calls *)entry->pointer);
	VEC_SORT(&groups, compare_most_first);
	uint64_t rest = 0;
	for (size_t i = 0; i < groups.count; i++) {
		if (i < top)
			print_group(listener, provider, &groups.items[i]);
		else
			rest += groups.items[i].count;
	}
	if (rest)
		LISTENER_PRINT(listener, "\nand %d more from before tracing\n", value_of_integer((int64_t)rest));
	if (older->has_unknown_awaits)
		listener_print(listener,
			       "\nTasks whose awaits are not known, as without debug = 2, may be in calls from before "
			       "tracing. dowse async lists those tasks.\n",
			       NULL, 0);
}

void older_calls_deinit(struct older_calls *older)
{
	table_deinit(&older->groups);
	arena_deinit(&older->arena);
}
