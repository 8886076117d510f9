/* Puts the tasks that a process had before the trace into the table, as parked.h finds them. */
#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "trace/provider/async/async.h"
#include "trace/provider/async/parked/block_on.h"
#include "trace/provider/async/state.h"

struct adopter {
	struct async_tasks *tasks;
	const struct task_group *group;
	uint32_t process;
};

static struct task_counters *counters_of(const struct async_tasks *tasks)
{
	return (struct task_counters *)tasks->counters.data;
}

/* As async_add_thread() does, which may be at it too. */
static struct error *find_serial(struct async_tasks *tasks, uint32_t pid, uint32_t *out)
{
	const uint32_t fresh = __atomic_add_fetch(&counters_of(tasks)->last_process, 1, __ATOMIC_RELAXED);
	const struct task_process process = { .pid = pid };
	if (bpf_map_update_elem(tasks->maps[MAP_PROCESSES], &fresh, &process, BPF_NOEXIST) ||
	    (bpf_map_update_elem(tasks->maps[MAP_SERIALS], &pid, &fresh, BPF_NOEXIST) && errno != EEXIST) ||
	    bpf_map_lookup_elem(tasks->maps[MAP_SERIALS], &pid, out))
		return error_errno(errno, "cannot note process %u", pid);
	return NULL;
}

static uint64_t first_mark(const struct adopter *adopter, const struct parked_task *task)
{
	const enum task_phase idle = task->is_queued ? PHASE_QUEUED : PHASE_WAITING;
	return task_mark(task->is_running ? PHASE_POLLING : idle, adopter->tasks->began_at);
}

static struct error *adopt(void *context, const struct parked_task *task, bool *is_adopted)
{
	const struct adopter *adopter = context;
	struct async_tasks *tasks = adopter->tasks;
	const struct task_key key = { .address = task->address, .process = adopter->process };
	const uint64_t mark = first_mark(adopter, task);
	const struct task_entry entry = {
		.mark = mark,
		.identity = { .id = __atomic_add_fetch(&counters_of(tasks)->last_id, 1, __ATOMIC_RELAXED),
			      .born = tasks->began_at,
			      .kind = adopter->group->first_kind + task->kind,
			      .origin = TASK_OLDER },
		.poller_tid = task->polling_tid,
		.started = task->is_running ? mark : 0,
		.chain = task->chain,
	};
	/* Only its thread could tell when the poll ends. */
	*is_adopted = !task->is_running || task->polling_tid;
	if (*is_adopted && bpf_map_update_elem(tasks->maps[MAP_TASKS], &key, &entry, BPF_NOEXIST)) {
		*is_adopted = false;
		return errno == EEXIST ? NULL : error_errno(errno, "cannot note an older task");
	}
	if (*is_adopted && task->is_running &&
	    bpf_map_update_elem(tasks->maps[MAP_OLDER_POLLS], &entry.poller_tid, &task->address, BPF_ANY))
		return error_errno(errno, "cannot note an older task");
	return NULL;
}

static void take_back(void *context, const struct parked_task *task)
{
	const struct adopter *adopter = context;
	const int map = adopter->tasks->maps[MAP_TASKS];
	const struct task_key key = { .address = task->address, .process = adopter->process };
	struct task_entry entry;
	if (!bpf_map_lookup_elem(map, &key, &entry) && entry.mark == first_mark(adopter, task) && !entry.woken_in &&
	    !entry.poller)
		bpf_map_delete_elem(map, &key);
}

static struct error *search_process(struct async_tasks *tasks, const struct task_group *group, pid_t pid)
{
	struct adopter adopter = { .tasks = tasks, .group = group };
	struct parked_search search = { .pid = pid,
					.model = &group->tasks->model,
					.chains = tasks->chains,
					.notices = tasks->context->host->notices,
					.context = &adopter,
					.adopt = adopt,
					.take_back = take_back };
	if (!process_sets_find_bias(group->set->all, pid, search.model->module, &search.bias))
		return NULL;
	TRY(find_serial(tasks, pid, &adopter.process));
	return parked_find(&search) ?: parked_find_block_ons(&search, group->set->all);
}

void async_begin(struct async_tasks *tasks)
{
	if (!tasks)
		return;
	tasks->began_at = monotonic_ns();
	VEC_FOR (group, &tasks->groups) {
		if (process_set_is_launched(group->set) || group->set->pid == EVERY_PROCESS || !tasks->counters.data)
			continue;
		VEC_FOR (member, &group->set->members)
			notice_error(tasks->context->host->notices, search_process(tasks, group, (*member)->pid));
	}
}
