/* The host's side of the maps of bpf/provider/async*.c. */
#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "system/kernel/tracepoint.h"
#include "trace/provider/async/async.h"
#include "trace/provider/async/state.h"

enum { MOST_TASKS = 1 << 20, MOST_OTHERS = 1 << 15, MOST_WAKERS = 1 << 13, READ_TOGETHER = 4096 };

static const struct {
	const char *name;
	uint32_t key_size;
	uint32_t value_size;
	uint32_t capacity;
	bool forgets; /* The entry that was used longest ago makes room. */
} map_types[TASK_MAPS] = {
	[MAP_TASKS] = { "async_tasks", sizeof(struct task_key), sizeof(struct task_entry), MOST_TASKS },
	[MAP_THREADS] = { "async_threads", sizeof(uint64_t), sizeof(struct task_thread), MOST_OTHERS },
	[MAP_VTABLES] = { "async_vtables", sizeof(struct vtable_key), sizeof(uint32_t), MOST_OTHERS },
	[MAP_SERIALS] = { "async_serials", sizeof(uint32_t), sizeof(uint32_t), MOST_OTHERS },
	[MAP_OLDER_POLLS] = { "async_older_polls", sizeof(uint32_t), sizeof(uint64_t), MOST_OTHERS },
	[MAP_PROCESSES] = { "async_processes", sizeof(uint32_t), sizeof(struct task_process), MOST_OTHERS },
	[MAP_BLOCK_ON_WAKERS] = { "block_on_wakers", sizeof(struct block_on_waker), sizeof(uint64_t), MOST_WAKERS,
				  true },
};

static struct error *task_table_map(struct async_tasks *tasks, enum task_map which, int *out)
{
	if (!tasks->maps[which]) {
		const bool forgets = map_types[which].forgets;
		LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = forgets ? 0 : BPF_F_NO_PREALLOC);
		const int map = bpf_map_create(forgets ? BPF_MAP_TYPE_LRU_HASH : BPF_MAP_TYPE_HASH,
					       map_types[which].name, map_types[which].key_size,
					       map_types[which].value_size, map_types[which].capacity, &options);
		if (map < 0)
			return error_errno(-map, "cannot create a BPF map");
		tasks->maps[which] = map;
	}
	*out = tasks->maps[which];
	return NULL;
}

/* The numbers of a hook's kinds follow one another. */
struct kind_range {
	uint32_t first;
	uint32_t count;
};

static struct kind_range kinds_of(const struct async_tasks *tasks, const struct hook *hook)
{
	struct kind_range range = { 0 };
	VEC_FOR (group, &tasks->groups) {
		if (group->hook != hook)
			continue;
		range.first = range.first ?: group->first_kind;
		range.count += group->tasks->model.kinds.count;
	}
	return range;
}

static uint64_t enabled_probes(const struct async_tasks *tasks)
{
	uint64_t probes = 0;
	VEC_FOR (kind, &tasks->kinds) {
		for (size_t i = 0; i < TASK_PROBES; i++)
			probes |= (uint64_t)(kind->row.rows[i] != NO_TASK_ROW) << i;
	}
	return probes;
}

static bool has_older_tasks(const struct async_tasks *tasks)
{
	VEC_FOR (kind, &tasks->kinds) {
		if (!kind->row.is_launched)
			return true;
	}
	return false;
}

static struct error *add_vtables(struct async_tasks *tasks, const struct task_group *group)
{
	int map = -1;
	TRY(task_table_map(tasks, MAP_VTABLES, &map));
	VEC_FOR (kind, &group->tasks->model.kinds) {
		const uint32_t number = group->first_kind + (kind - group->tasks->model.kinds.items);
		const struct vtable_key key = { kind->layout.vtable, group->first_kind + kind->first_kind };
		if (key.vtable && bpf_map_update_elem(map, &key, &number, BPF_ANY))
			return error_errno(errno, "cannot note a kind of task");
	}
	return NULL;
}

static struct error *get_kinds_map(struct async_tasks *tasks, const struct hook *hook, struct link_value *out)
{
	struct table_entry *entry = table_insert(&tasks->kind_maps, &hook, sizeof(hook), NULL);
	const struct kind_range range = kinds_of(tasks, hook);
	const bool is_new = !entry->number;
	const int map = is_new ? bpf_map_create(BPF_MAP_TYPE_ARRAY, "async_kinds", sizeof(uint32_t),
						sizeof(struct kind_row), MAX(range.count, 1), NULL)
			       : (int)entry->number;
	if (map < 0)
		return error_errno(-map, "cannot create a BPF map");
	entry->number = map;
	*out = link_map(map);
	for (uint32_t i = 0; is_new && i < range.count; i++) {
		if (bpf_map_update_elem(map, &i, &tasks->kinds.items[range.first - 1 + i].row, BPF_ANY))
			return error_errno(errno, "cannot note a kind of task");
	}
	VEC_FOR (group, &tasks->groups) {
		if (is_new && group->hook == hook)
			TRY(add_vtables(tasks, group));
	}
	return NULL;
}

struct error *async_resolve(struct async_tasks *tasks, struct hook *hook, const char *name, struct link_value *out)
{
	if (!tasks)
		return NULL;
	for (enum task_map which = 0; which < TASK_MAPS; which++) {
		if (text_equal(name, map_types[which].name)) {
			*out = link_map(0);
			return task_table_map(tasks, which, &out->fd);
		}
	}
	if (text_equal(name, "async_kinds"))
		return get_kinds_map(tasks, hook, out);
	if (text_equal(name, "async_counters")) {
		if (!tasks->counters.data)
			TRY(shared_array_init(&tasks->counters, name, sizeof(struct task_counters), 0));
		*out = link_map_value(tasks->counters.fd, 0);
	} else if (text_equal(name, "async_first_kind")) {
		*out = link_constant(kinds_of(tasks, hook).first);
	} else if (text_equal(name, "async_has_older")) {
		*out = link_constant(has_older_tasks(tasks));
	} else if (text_equal(name, "async_probes")) {
		*out = link_constant(enabled_probes(tasks));
	} else if (text_equal(name, "async_wants_chains")) {
		*out = link_constant(tasks->wants_chains);
	}
	return chains_resolve(tasks->chains, name, out);
}

static struct error *resolve(struct provider_context *context, struct hook *hook, const char *name,
			     struct link_value *out)
{
	return async_resolve(((struct user_state *)context->state)->async, hook, name, out);
}

static struct error *attach(UNUSED struct provider_context *context, struct hook *hook, int program)
{
	int link;
	TRY(tracepoint_attach(hook->key, program, &link));
	hook_keep(hook, link);
	return NULL;
}

#define PROCESS_HOOK .program_type = BPF_PROG_TYPE_RAW_TRACEPOINT, .attach = attach, .resolve = resolve

void task_table_watch_processes(struct provider_context *context, struct hook_list *hooks)
{
	static const struct hook_type exits = { .entry = "async_thread_exits", PROCESS_HOOK };
	static const struct hook_type execs = { .entry = "async_process_execs", PROCESS_HOOK };
	hook_get(context, hooks, &exits, "sched_process_exit");
	hook_get(context, hooks, &execs, "sched_process_exec");
}

void async_end(struct async_tasks *tasks)
{
	if (tasks && !tasks->ended_at)
		tasks->ended_at = monotonic_ns();
}

static struct live_task describe(const struct task_entry *entry, const struct task_process *process, uint64_t end)
{
	const uint64_t since = mark_time(entry->mark), now = MAX(MIN(process->ended_at ?: end, end), since);
	struct live_task task = { .id = entry->identity.id,
				  .kind = entry->identity.kind,
				  .pid = (pid_t)process->pid,
				  .is_older = entry->identity.origin == TASK_OLDER };
	if (mark_phase(entry->mark) == PHASE_POLLING) {
		task.polling_tid = (pid_t)entry->poller_tid;
		task.nested_ns = MIN(entry->nested_ns, now - since);
		task.polling_ns = now - since - task.nested_ns;
		return task;
	}
	task.chain = entry->chain_after == entry->started ? entry->chain : 0;
	task.waited_ns = task_waited(entry, entry->mark, now, false);
	task.queued_ns = now - since - task.waited_ns;
	return task;
}

struct poll_place {
	uint64_t process;
	uint64_t tid;
	uint64_t depth;
};

static void add_live(const struct task_entry *entry, uint32_t serial, struct live_task task, struct table *polls,
		     struct live_tasks *out)
{
	const struct poll_place place = { serial, entry->poller_tid, entry->depth };
	if (task.polling_tid)
		table_insert(polls, &place, sizeof(place), NULL)->number = out->count;
	VEC_PUSH(out, task);
}

/* `polls` leads from each poll_place to an index in `live`. */
static void take_out_open_polls(const struct table *polls, struct live_tasks *live)
{
	TABLE_FOR (entry, polls) {
		struct poll_place further = *(const struct poll_place *)entry->key;
		further.depth++;
		const struct table_entry *found = table_find(polls, &further, sizeof(further));
		if (!found)
			continue;
		struct live_task *outer = &live->items[entry->number], *inner = &live->items[found->number];
		const uint64_t nested = MIN(inner->polling_ns + inner->nested_ns, outer->polling_ns);
		outer->polling_ns -= nested;
		outer->nested_ns += nested;
	}
}

/* A drop in progress. */
struct open_drop {
	struct task_entry as_poll;
	uint32_t serial;
	bool is_real; /* No other thread has got the task instead. */
};

struct open_drops VEC_OF(struct open_drop);

static void read_drops(const struct async_tasks *tasks, struct open_drops *out)
{
	AUTO_FREE struct task_thread *thread = NEW(struct task_thread);
	const int map = tasks->maps[MAP_THREADS];
	uint64_t key;
	for (size_t n = 0; map && n < MOST_OTHERS && !bpf_map_get_next_key(map, n ? &key : NULL, &key); n++) {
		if (bpf_map_lookup_elem(map, &key, thread))
			continue;
		for (uint32_t depth = 0; depth < MIN(thread->depth, MOST_NESTED_POLLS); depth++) {
			const struct poll_frame *frame = &thread->polls[depth];
			if (frame->is_drop)
				VEC_PUSH(out, { .as_poll = { .mark = frame->started,
							     .identity = frame->identity,
							     .depth = depth,
							     .poller_tid = thread->tid,
							     .nested_ns = frame->nested_ns },
						.serial = thread->process,
						.is_real = frame->has_ended });
		}
	}
}

/* A task's own times stop where its drop starts. */
static uint64_t end_of_life(const struct task_entry *entry, struct open_drops *drops, uint64_t end)
{
	VEC_FOR (drop, drops) {
		const uint64_t start = mark_time(drop->as_poll.mark);
		if (drop->as_poll.identity.id == entry->identity.id && mark_time(entry->mark) <= start) {
			drop->is_real = true;
			return MIN(start, end);
		}
	}
	return end;
}

static struct error *add_drops(const struct async_tasks *tasks, const struct open_drops *drops, struct table *polls,
			       struct live_tasks *out)
{
	VEC_FOR (drop, drops) {
		struct task_process process;
		if (bpf_map_lookup_elem(tasks->maps[MAP_PROCESSES], &drop->serial, &process))
			return error_errno(errno, "cannot read the table of tasks");
		struct live_task task = describe(&drop->as_poll, &process, tasks->ended_at);
		task.is_drop = true;
		if (drop->is_real)
			add_live(&drop->as_poll, drop->serial, task, polls, out);
	}
	return NULL;
}

struct error *async_live_tasks(struct async_tasks *tasks, struct live_tasks *out)
{
	AUTO(table_deinit) struct table polls = { 0 };
	AUTO_FREE struct task_key *keys = xcalloc(READ_TOGETHER, sizeof(*keys));
	AUTO_FREE struct task_entry *entries = xcalloc(READ_TOGETHER, sizeof(*entries));
	AUTO_VEC struct open_drops drops = { 0 };
	read_drops(tasks, &drops);
	struct task_process process = { 0 };
	uint32_t serial = 0;
	uint64_t cursor;
	int status = tasks->maps[MAP_TASKS] ? 0 : -ENOENT;
	for (bool is_first = true; !status; is_first = false) {
		uint32_t count = READ_TOGETHER;
		status = bpf_map_lookup_batch(tasks->maps[MAP_TASKS], is_first ? NULL : &cursor, &cursor, keys, entries,
					      &count, NULL);
		if (status && status != -ENOENT)
			return error_errno(-status, "cannot read the table of tasks");
		for (uint32_t i = 0; i < count; i++) {
			if (keys[i].process != serial &&
			    bpf_map_lookup_elem(tasks->maps[MAP_PROCESSES], &keys[i].process, &process))
				return error_errno(errno, "cannot read the table of tasks");
			serial = keys[i].process;
			const uint64_t end = end_of_life(&entries[i], &drops, tasks->ended_at);
			if (mark_phase(entries[i].mark) != PHASE_ENDED)
				add_live(&entries[i], serial, describe(&entries[i], &process, end), &polls, out);
		}
	}
	TRY(add_drops(tasks, &drops, &polls, out));
	take_out_open_polls(&polls, out);
	return NULL;
}

void task_table_deinit(struct async_tasks *tasks)
{
	for (size_t i = 0; i < TASK_MAPS; i++) {
		if (tasks->maps[i])
			close(tasks->maps[i]);
	}
	TABLE_FOR (entry, &tasks->kind_maps) {
		if (entry->number)
			close((int)entry->number);
	}
	table_deinit(&tasks->kind_maps);
	shared_array_deinit(&tasks->counters);
}
