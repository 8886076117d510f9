#include "command/tool/async/report.h"

#include "base/text.h"
#include "binary/future/hiding.h"

/* Rows that have the same names become one. */
struct merger {
	struct async_report *report;
	struct async_rows *rows;
	struct table places;
	struct task_frames frames; /* Of the next row. */
};

static void merger_deinit(struct merger *merger)
{
	table_deinit(&merger->places);
	vec_deinit(&merger->frames);
}

static const char *label_of(struct async_report *report, const struct source_frame *source)
{
	if (!report->lines || !source->file || !source->line)
		return source->function;
	return arena_printf(&report->arena, "%s (%s:%u)", source->function, path_basename(source->file), source->line);
}

/* Only the first `depth` frames tell rows apart. Of the others, a row keeps those that all its parts have. */
static void merge_to_depth(struct merger *merger, struct async_row row, size_t depth)
{
	struct async_report *report = merger->report;
	AUTO_BUF struct buf key = { 0 };
	buf_printf(&key, "%p %d %d %d %s", (const void *)row.task, row.is_blocked, row.is_drop, row.waker_class,
		   row.waker ?: "");
	VEC_FOR (frame, &merger->frames) {
		if (frame->kind == RECORDED_INLINED && report->no_inline)
			continue;
		const char *label = *ARENA_PUSH(&report->arena, &row.frames, label_of(report, &frame->source));
		if ((size_t)(frame - merger->frames.items) < depth)
			buf_printf(&key, "%c%s", '\0', label);
	}
	bool is_new = false;
	struct table_entry *entry = table_insert(&merger->places, key.data, key.size, &is_new);
	if (is_new) {
		entry->number = merger->rows->count;
		ARENA_PUSH(&report->arena, merger->rows, row);
		return;
	}
	struct async_row *sum = &merger->rows->items[entry->number];
	size_t common = 0;
	while (common < MIN(sum->frames.count, row.frames.count) &&
	       text_equal(sum->frames.items[common], row.frames.items[common]))
		common++;
	sum->frames.count = common;
	sum->count += row.count;
	sum->in_progress += row.in_progress;
	sum->ns += row.ns;
	sum->queued += row.queued;
	sum->longest = MAX(sum->longest, row.longest);
}

static void merge(struct merger *merger, struct async_row row)
{
	merge_to_depth(merger, row, SIZE_MAX);
}

static bool has_wake(const struct wait_tally *wait)
{
	return wait->waker || wait->waking_thread;
}

static void name_chain(struct merger *merger, const struct wait_tally *wait)
{
	task_frames_of_chain(&merger->report->tally->namer, wait->task->kind, wait->chain, &merger->frames);
	if (!wait->chain)
		VEC_PUSH(&merger->frames, { .source.function = WAITING_FRAME, .kind = RECORDED_FUTURE });
}

static void gather_waits(struct async_report *report)
{
	AUTO(merger_deinit) struct merger merger = { .report = report, .rows = &report->waits };
	VEC_FOR (wait, &report->tally->waits) {
		/* The time before a first poll follows no await. */
		if (!wait->chain && !wait->waited && !has_wake(wait))
			continue;
		name_chain(&merger, wait);
		merge(&merger,
		      (struct async_row){
			      .task = wait->task, .count = wait->count, .ns = wait->waited, .queued = wait->queued });
	}
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* A wake does not say which branch of a select! or join! it is for. */
static void keep_leaves(struct merger *merger)
{
	struct task_frames *frames = &merger->frames;
	AUTO_VEC struct string_list names = { 0 };
	for (size_t i = 0; i < frames->count; i++) {
		const char *name = frames->items[i].source.function;
		bool is_leaf = i + 1 == frames->count || frames->items[i + 1].starts_branch;
		/* That is only a closure. The function that made it says more. */
		if (i && text_ends_with(name, "::PollFn"))
			name = frames->items[i - 1].source.function;
		if (is_leaf)
			VEC_PUSH(&names, name);
	}
	VEC_SORT(&names, compare_names);
	AUTO_BUF struct buf leaves = { 0 };
	VEC_FOR (name, &names) {
		if (name == names.items || !text_equal(name[-1], *name))
			buf_printf(&leaves, "%s%s", leaves.size ? " or " : "", *name);
	}
	frames->count = 0;
	VEC_PUSH(frames, { .source.function = arena_strdup(&merger->report->arena, buf_text(&leaves)) });
}

/* What a worker does between polls is its executor's work: timers, I/O, and wakes that it has put off. */
static void name_waker(const struct async_tally *tally, const struct wait_tally *wait, struct async_row *row)
{
	const struct thread_tally *thread = async_tally_thread(tally, wait->waking_thread);
	if (wait->waker) {
		row->waker_class = WAKER_IS_TASK;
		row->waker = wait->waker->kind->name;
	} else if (wait->waking_thread == WOKEN_IN_POLL) {
		row->waker_class = WAKER_IS_UNSEEN;
		row->waker = "[during its poll]";
	} else if (thread && (thread->polls.count || thread->is_worker)) {
		row->waker_class = WAKER_IS_RUNTIME;
		row->waker = "[timer or I/O]";
	} else {
		row->waker_class = WAKER_IS_THREAD;
		row->waker = thread ? thread->name : "[unknown]";
	}
}

static void gather_wakes(struct async_report *report)
{
	AUTO(merger_deinit) struct merger merger = { .report = report, .rows = &report->wakes };
	VEC_FOR (wait, &report->tally->waits) {
		if (!has_wake(wait))
			continue;
		struct async_row row = {
			.task = wait->task, .count = wait->count, .ns = wait->queued, .longest = wait->longest_queued
		};
		name_waker(report->tally, wait, &row);
		name_chain(&merger, wait);
		keep_leaves(&merger);
		merge(&merger, row);
	}
}

/*
 * A poll that computes has the stack of one sample, whose leaf is chance. So the function that its last future called
 * stands for it. Returns that function's depth.
 */
static size_t trim_sample(struct task_frames *frames)
{
	while (VEC_LAST(frames)->kind == RECORDED_INLINED && frame_role(VEC_LAST(frames)->source.function) != ROLE_OWN)
		frames->count--;
	size_t depth = frames->count;
	while (frames->items[depth - 1].kind != RECORDED_FUTURE)
		depth--;
	return depth + 1;
}

static void gather_long_polls(struct async_report *report)
{
	AUTO(merger_deinit) struct merger merger = { .report = report, .rows = &report->long_polls };
	VEC_FOR (polls, &report->tally->long_polls) {
		const struct async_row row = { .task = polls->task,
					       .is_blocked = polls->is_blocked,
					       .is_drop = polls->is_drop,
					       .count = polls->count,
					       .in_progress = polls->in_progress,
					       .ns = polls->ns,
					       .longest = polls->longest };
		task_frames_of_poll(&report->tally->namer, polls->task->kind, polls->stack, &merger.frames);
		merge_to_depth(&merger, row, polls->is_blocked ? SIZE_MAX : trim_sample(&merger.frames));
	}
}

static void gather_workers(struct async_report *report)
{
	const struct async_tally *tally = report->tally;
	TABLE_FOR (entry, &tally->threads) {
		const struct thread_tally *thread = entry->pointer;
		if (!thread->polls.count && !thread->polls.busy)
			continue;
		const uint64_t from = MAX(thread->started, tally->began);
		const uint64_t to = MIN(thread->exited ?: tally->ended, tally->ended);
		struct worker_row row = { .thread = thread, .lived = MAX(to - MIN(from, to), thread->polls.busy) };
		TABLE_FOR (held, &thread->busy_by_task) {
			if (held->number >= row.held) {
				row.held = held->number;
				row.holder = *(const struct task_tally *const *)held->key;
			}
		}
		ARENA_PUSH(&report->arena, &report->workers, row);
	}
}

static uint64_t life_of(const struct task_tally *task)
{
	return task->waited + task->queued + task->polls.busy + task->polls.in_probes;
}

static int compare_tasks(const void *left, const void *right)
{
	const struct task_tally *a = *(const struct task_tally *const *)left;
	const struct task_tally *b = *(const struct task_tally *const *)right;
	return COMPARE(life_of(b), life_of(a)) ?: strcmp(a->kind->name, b->kind->name);
}

static int compare_rows(const void *left, const void *right)
{
	const struct async_row *a = left, *b = right;
	return COMPARE(b->ns, a->ns) ?: COMPARE(b->count, a->count) ?: strcmp(a->task->kind->name, b->task->kind->name);
}

/* One that never ends must not be lost among those that did. */
static int compare_long_polls(const void *left, const void *right)
{
	const struct async_row *a = left, *b = right;
	return COMPARE(b->in_progress > 0, a->in_progress > 0) ?: compare_rows(left, right);
}

static int compare_workers(const void *left, const void *right)
{
	const struct thread_tally *a = ((const struct worker_row *)left)->thread;
	const struct thread_tally *b = ((const struct worker_row *)right)->thread;
	return COMPARE(b->polls.busy, a->polls.busy) ?: COMPARE(a->tid, b->tid);
}

void async_report_gather(struct async_report *report)
{
	TABLE_FOR (entry, &report->tally->tasks)
		ARENA_PUSH(&report->arena, &report->tasks, entry->pointer);
	gather_waits(report);
	gather_long_polls(report);
	gather_wakes(report);
	gather_workers(report);
	VEC_SORT(&report->tasks, compare_tasks);
	VEC_SORT(&report->waits, compare_rows);
	VEC_SORT(&report->long_polls, compare_long_polls);
	VEC_SORT(&report->wakes, compare_rows);
	VEC_SORT(&report->workers, compare_workers);
}

void async_report_deinit(struct async_report *report)
{
	arena_deinit(&report->arena);
}

uint64_t task_tally_older(const struct task_tally *task)
{
	const uint64_t seen = task->finished + task->cancelled + task->live;
	return seen - MIN(task->spawned, seen);
}
