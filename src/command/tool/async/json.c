/* The report of `dowse async` as JSON, with all its rows. */
#include <jansson.h>

#include "base/text.h"
#include "command/tool/async/report.h"

/* Jansson takes only valid UTF-8. */
static json_t *json_of_name(const char *name)
{
	AUTO_BUF struct buf text = { 0 };
	text_add_printable(&text, name, strlen(name));
	return json_string(buf_text(&text));
}

static void set_name(json_t *object, const char *key, const char *name)
{
	json_object_set_new(object, key, json_of_name(name));
}

static void set_number(json_t *object, const char *key, uint64_t number)
{
	json_object_set_new(object, key, json_integer((json_int_t)number));
}

static json_t *set_list(json_t *object, const char *key)
{
	json_t *list = json_array();
	json_object_set_new(object, key, list);
	return list;
}

static void set_frames(json_t *object, const char *key, const struct string_list *frames)
{
	json_t *list = set_list(object, key);
	VEC_FOR (frame, frames)
		json_array_append_new(list, json_of_name(*frame));
}

static void set_polls(json_t *object, const struct poll_times *polls)
{
	set_number(object, "polls", polls->count);
	set_number(object, "busy_ns", polls->busy);
	set_number(object, "blocked_ns", polls->blocked);
	set_number(object, "runnable_ns", polls->runnable);
	set_number(object, "probes_ns", polls->in_probes);
	set_number(object, "longest_poll_ns", polls->longest);
}

static json_t *add_object(json_t *list, const char *key, const char *name)
{
	json_t *object = json_object();
	json_array_append_new(list, object);
	set_name(object, key, name);
	return object;
}

static void add_task(json_t *list, const struct task_tally *task)
{
	static const char *const classes[] = {
		[TASK_ASYNC] = "async", [TASK_BLOCKING] = "blocking", [TASK_BLOCK_ON] = "block_on"
	};
	json_t *object = add_object(list, "name", task->kind->name);
	set_name(object, "class", classes[task->kind->class]);
	set_number(object, "spawned", task->spawned);
	set_number(object, "seen_late", task->seen_late);
	set_number(object, "older", task_tally_older(task));
	set_number(object, "finished", task->finished);
	set_number(object, "cancelled", task->cancelled);
	set_number(object, "live", task->live);
	set_polls(object, &task->polls);
	set_number(object, "queued_ns", task->queued);
	set_number(object, "waiting_ns", task->waited);
}

static void add_wait(json_t *list, const struct async_row *row)
{
	json_t *object = add_object(list, "task", row->task->kind->name);
	set_frames(object, "chain", &row->frames);
	set_number(object, "count", row->count);
	set_number(object, "waiting_ns", row->ns);
	set_number(object, "queued_ns", row->queued);
}

static void add_long_polls(json_t *list, const struct async_row *row)
{
	json_t *object = add_object(list, "task", row->task->kind->name);
	set_name(object, "state", row->is_blocked ? "blocked" : "running");
	set_name(object, "of", row->is_drop ? "drop" : "poll");
	set_number(object, "count", row->count);
	set_number(object, "in_progress", row->in_progress);
	set_number(object, "ns", row->ns);
	set_number(object, "longest_ns", row->longest);
	set_frames(object, "stack", &row->frames);
}

static void add_wake(json_t *list, const struct async_row *row)
{
	static const char *const classes[] = {
		[WAKER_IS_TASK] = "task",
		[WAKER_IS_THREAD] = "thread",
		[WAKER_IS_RUNTIME] = "runtime",
		[WAKER_IS_UNSEEN] = "unseen",
	};
	json_t *object = add_object(list, "waker", row->waker);
	set_name(object, "waker_class", classes[row->waker_class]);
	set_name(object, "task", row->task->kind->name);
	set_name(object, "leaf", row->frames.items[0]);
	set_number(object, "count", row->count);
	set_number(object, "delay_ns", row->ns);
	set_number(object, "longest_delay_ns", row->longest);
}

static void add_worker(json_t *list, const struct worker_row *worker)
{
	json_t *object = add_object(list, "name", worker->thread->name);
	set_number(object, "tid", worker->thread->tid);
	set_number(object, "lived_ns", worker->lived);
	set_polls(object, &worker->thread->polls);
	set_name(object, "held_by", worker->holder->kind->name);
	set_number(object, "held_ns", worker->held);
}

static void add_rows(json_t *list, const struct async_rows *rows, void (*add)(json_t *, const struct async_row *))
{
	VEC_FOR (row, rows)
		add(list, row);
}

void async_report_add_json(const struct async_report *report, bool is_pretty, struct buf *out)
{
	json_set_alloc_funcs(xmalloc, free);
	json_t *all = json_object();
	json_auto_t *document = json_pack("{so}", "async", all);
	set_number(all, "elapsed_ns", report->tally->ended - report->tally->began);
	set_number(all, "over_ns", report->tally->settings.over);
	json_t *tasks = set_list(all, "tasks");
	VEC_FOR (task, &report->tasks)
		add_task(tasks, *task);
	add_rows(set_list(all, "waits"), &report->waits, add_wait);
	add_rows(set_list(all, "long_polls"), &report->long_polls, add_long_polls);
	add_rows(set_list(all, "wakes"), &report->wakes, add_wake);
	json_t *workers = set_list(all, "workers");
	VEC_FOR (worker, &report->workers)
		add_worker(workers, worker);
	AUTO_FREE char *text = json_dumps(document, is_pretty ? JSON_INDENT(2) : JSON_COMPACT);
	buf_puts(out, text);
}
