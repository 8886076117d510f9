#include "system/kernel/perf_targets.h"

#include <errno.h>
#include <signal.h>

/* The bits of an entry's number. Other threads can outlive the first. */
enum { WITH_CHILDREN = 1, FIRST_THREAD_EXITED = 2 };

void perf_targets_deinit(struct perf_targets *targets)
{
	table_deinit(&targets->pids);
}

void perf_targets_add(struct perf_targets *targets, pid_t pid, bool skips_children)
{
	table_insert(&targets->pids, &pid, sizeof(pid), NULL)->number |= skips_children ? 0 : WITH_CHILDREN;
}

static struct table_entry *find(const struct perf_targets *targets, pid_t pid)
{
	return table_find(&targets->pids, &pid, sizeof(pid));
}

bool perf_targets_have(const struct perf_targets *targets, pid_t pid)
{
	return find(targets, pid);
}

void perf_targets_apply(struct perf_targets *targets, const struct perf_record *record)
{
	struct perf_task_ids task;
	if ((record->type != PERF_RECORD_FORK && record->type != PERF_RECORD_EXIT) ||
	    !perf_record_task(record, &task) || task.pid <= 0 || task.pid != task.tid)
		return;
	struct table_entry *entry = find(targets, task.pid);
	const struct table_entry *parent = find(targets, task.parent_pid);
	if (record->type == PERF_RECORD_EXIT && entry)
		entry->number |= FIRST_THREAD_EXITED;
	else if (record->type == PERF_RECORD_FORK && parent && parent->number & WITH_CHILDREN)
		table_insert(&targets->pids, &task.pid, sizeof(task.pid), NULL)->number = WITH_CHILDREN;
	else if (entry && entry->number & FIRST_THREAD_EXITED)
		table_remove(&targets->pids, entry);
}

void perf_targets_forget_dead(struct perf_targets *targets)
{
	for (size_t i = targets->pids.entries.count; i--;) {
		struct table_entry *entry = &targets->pids.entries.items[i];
		if (entry->number & FIRST_THREAD_EXITED && kill(*(const pid_t *)entry->key, 0) != 0 && errno == ESRCH)
			table_remove(&targets->pids, entry);
	}
}

struct error *perf_list_threads(pid_t pid, bool skips_children, struct perf_thread_list *out)
{
	AUTO_VEC struct int_list tids = { 0 };
	struct error *error = process_threads(pid, &tids);
	if (error && error->code != ESRCH)
		return error;
	error_free(error);
	VEC_FOR (tid, &tids)
		VEC_PUSH(out, { .tid = *tid, .skips_children = skips_children });
	return NULL;
}

struct error *perf_targets_list(const struct perf_targets *targets, struct perf_thread_list *out)
{
	TABLE_FOR (entry, &targets->pids)
		TRY(perf_list_threads(*(const pid_t *)entry->key, !(entry->number & WITH_CHILDREN), out));
	return NULL;
}
