/*
 * Running times come from the records of context switches. The kernel would also report each thread's count as it exits
 * (inherit_stat), but it writes that into the ring of every CPU, and a ring is safe only for its own CPU to write.
 */
#include "sampler/perf_threads.h"

#include <stdio.h>

enum { CHILDREN_BEFORE_PIN = 4 };

DEFINE_MAP_FUNCTIONS(perf_tasks, pid_t, map_hash_bytes, map_equal_bytes);

static void unpin(struct perf_task *task)
{
	if (task->ended_children == CHILDREN_BEFORE_PIN)
		close_at_scope_end(&task->pin);
}

void perf_threads_deinit(struct perf_threads *threads)
{
	MAP_FOR (entry, &threads->tasks)
		unpin(&entry->value);
	perf_tasks_deinit(&threads->tasks);
	vec_deinit(&threads->turns);
}

struct perf_task *perf_threads_get(struct perf_threads *threads, pid_t tid)
{
	return &perf_tasks_insert(&threads->tasks, tid, NULL)->value;
}

/* Records tell only of the names that change while we watch. */
struct sample_thread perf_threads_identify(struct perf_threads *threads, pid_t pid, pid_t tid)
{
	struct perf_task *task = perf_threads_get(threads, tid);
	if (task->name[0] == '\0') {
		struct thread_status status;
		snprintf(task->name, sizeof(task->name), "%s",
			 thread_status_read(pid, tid, &status) ? status.name : "[unknown]");
	}
	struct sample_thread thread = { .pid = pid, .tid = tid };
	memcpy(thread.name, task->name, sizeof(thread.name));
	return thread;
}

/*
 * At a switch between a thread and one that has inherited all its events, the kernel saves work by swapping their
 * events. The child then takes the parent's half-run sampling clock with it when it exits, and a parent of many short
 * threads never completes a period. One event that is not inherited ends that. It also makes those switches dearer, so
 * a thread gets one only when a few of its children have ended.
 */
static void count_ended_child(struct perf_threads *threads, pid_t tid)
{
	static const struct perf_event_attr idle = {
		.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .disabled = true, .exclude_kernel = true
	};
	struct perf_tasks_entry *entry = perf_tasks_find(&threads->tasks, tid);
	if (!entry || entry->value.ended_children == CHILDREN_BEFORE_PIN ||
	    ++entry->value.ended_children < CHILDREN_BEFORE_PIN)
		return;
	entry->value.pin = -1;
	/* It may have ended too. If not, the time of the samples that it loses is told as unsampled. */
	error_free(perf_event_open(&idle, tid, -1, &entry->value.pin));
}

static void advance(struct perf_threads *threads, struct perf_turn *turn, uint64_t time)
{
	if (!turn->tid || time <= turn->since)
		return;
	const struct sample_thread thread = perf_threads_identify(threads, turn->pid, turn->tid);
	if (!charges_add_thread_time(threads->charges, &thread, time - turn->since, turn->since, time))
		turn->tid = 0;
	turn->since = time;
}

void perf_threads_run_until(struct perf_threads *threads, uint64_t time)
{
	VEC_FOR (turn, &threads->turns)
		advance(threads, turn, time);
}

/* Any record shows that its thread was running, which serves where sampling begins in the middle of a turn. */
static void track_turns(struct perf_threads *threads, const struct perf_record *record)
{
	if (record->type == PERF_RECORD_LOST) {
		threads->turns.count = 0;
		return;
	}
	if (record->pid <= 0 || record->tid <= 0)
		return;
	while (threads->turns.count <= record->cpu)
		VEC_PUSH(&threads->turns, { 0 });
	struct perf_turn *turn = &threads->turns.items[record->cpu];
	if (turn->tid != record->tid) {
		*turn = (struct perf_turn){ .pid = record->pid, .tid = record->tid, .since = record->time };
		charges_add_process(threads->charges, record->pid, 0);
	}
	if (record->type == PERF_RECORD_EXIT ||
	    (record->type == PERF_RECORD_SWITCH && record->misc & PERF_RECORD_MISC_SWITCH_OUT)) {
		advance(threads, turn, record->time);
		turn->tid = 0;
	}
}

static void apply_name(struct perf_threads *threads, const struct perf_record *record)
{
	struct reader body = record->body;
	uint32_t tid;
	const char *name;
	if (!reader_skip(&body, sizeof(pid_t)) || !read_u32(&body, &tid) || !read_string(&body, &name))
		return;
	struct perf_task *task = perf_threads_get(threads, (pid_t)tid);
	snprintf(task->name, sizeof(task->name), "%s", name);
	task->is_in_exec = record->misc & PERF_RECORD_MISC_COMM_EXEC;
}

static void apply_fork(struct perf_threads *threads, const struct perf_task_ids *ids)
{
	const struct sample_thread creator = perf_threads_identify(threads, ids->parent_pid, ids->parent_tid);
	struct perf_task *task = perf_threads_get(threads, ids->tid);
	unpin(task);
	*task = (struct perf_task){ .creator = ids->parent_tid };
	memcpy(task->name, creator.name, sizeof(task->name));
	if (threads->charges)
		charges_add_process(threads->charges, ids->pid, ids->parent_pid);
}

static void apply_exit(struct perf_threads *threads, pid_t tid)
{
	struct perf_tasks_entry *entry = perf_tasks_find(&threads->tasks, tid);
	if (!entry)
		return;
	const pid_t creator = entry->value.creator;
	unpin(&entry->value);
	perf_tasks_remove(&threads->tasks, entry);
	if (threads->charges && creator)
		count_ended_child(threads, creator);
}

void perf_threads_apply(struct perf_threads *threads, const struct perf_record *record)
{
	struct perf_task_ids ids;
	if (threads->charges)
		track_turns(threads, record);
	if (record->type == PERF_RECORD_COMM)
		apply_name(threads, record);
	else if (record->type == PERF_RECORD_FORK && perf_record_task(record, &ids) && ids.tid != ids.parent_tid)
		apply_fork(threads, &ids);
	else if (record->type == PERF_RECORD_EXIT && perf_record_task(record, &ids))
		apply_exit(threads, ids.tid);
}
