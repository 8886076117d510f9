/* The report of `dowse async` as text. Names come last in a row, so that a long one costs no alignment. */
#include <inttypes.h>

#include "base/text.h"
#include "command/tool/async/report.h"
#include "profile/render/amount.h"

enum { COLUMNS = 120, TIME_WIDTH = 9, STACKS_OF_A_TASK = 3 };

/* Three digits and a unit, in ASCII. */
static void add_time(struct buf *out, int width, uint64_t ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	double number = (double)ns;
	size_t unit = 0;
	for (; number >= 999.5 && unit + 1 < ARRAY_LEN(units); unit++)
		number /= 1000;
	int decimals = !unit || number >= 99.95 ? 0 : number >= 9.995 ? 1 : 2;
	AUTO_FREE char *text = ns ? xasprintf("%.*f %s", decimals, number, units[unit]) : xstrdup("0");
	buf_printf(out, "%s%*s", width ? " " : "", width ? width - 1 : 0, text);
}

static void add_count(struct buf *out, int width, uint64_t count)
{
	buf_printf(out, " %*" PRIu64, width - 1, count);
}

static void add_name(struct buf *out, const char *before, const char *name)
{
	buf_puts(out, before);
	text_add_printable(out, name, strlen(name));
}

static size_t column_of(const struct buf *out)
{
	const char *newline = memrchr(out->data, '\n', out->size);
	return newline ? (size_t)(out->data + out->size - newline - 1) : out->size;
}

/* Goes on in the next line, from `indent`, if it does not fit. */
static void add_wrapped(struct buf *out, size_t indent, const char *before, const char *name)
{
	if (column_of(out) > indent && column_of(out) + strlen(before) + strlen(name) > COLUMNS) {
		buf_putc(out, '\n');
		buf_repeat(out, ' ', indent);
	}
	add_name(out, before, name);
}

/* Says how many rows are left out, if any are. */
static void add_rest(struct buf *out, size_t count, size_t top)
{
	if (count > top)
		buf_printf(out, "  and %zu more; --top shows them\n", count - top);
}

static const char *const classes[] = {
	[TASK_ASYNC] = "", [TASK_BLOCKING] = " (blocking)", [TASK_BLOCK_ON] = " (block_on)"
};

static void add_task(struct buf *out, const struct task_tally *task, bool has_older)
{
	add_count(out, 8, task->spawned);
	if (has_older)
		add_count(out, 7, task_tally_older(task));
	add_count(out, 9, task->finished);
	add_count(out, 10, task->cancelled);
	add_count(out, 7, task->live);
	add_count(out, 9, task->polls.count);
	add_time(out, TIME_WIDTH, task->polls.busy);
	add_time(out, TIME_WIDTH, task->queued);
	buf_putc(out, task->seen_late ? '+' : ' ');
	add_time(out, TIME_WIDTH - 1, task->waited);
	add_time(out, TIME_WIDTH, task->polls.longest);
	AUTO_FREE char *name = xasprintf("%s%s", task->kind->name, classes[task->kind->class]);
	add_wrapped(out, 8, "  ", name);
	buf_putc(out, '\n');
}

static void add_tasks(const struct async_report *report, struct buf *out)
{
	bool has_older = report->tally->settings.is_attached, has_late = false;
	uint64_t in_probes = 0;
	VEC_FOR (task, &report->tasks) {
		has_older |= task_tally_older(*task) > 0;
		has_late |= (*task)->seen_late > 0;
		in_probes += (*task)->polls.in_probes;
	}
	buf_puts(out, "Tasks, over ");
	add_time(out, 0, report->tally->ended - report->tally->began);
	buf_printf(out, ":\n SPAWNED%s FINISHED CANCELLED   LIVE    POLLS     BUSY   QUEUED  WAITING MAX POLL  TASK\n",
		   has_older ? "  OLDER" : "");
	VEC_FOR (task, &report->tasks)
		add_task(out, *task, has_older);
	if (in_probes) {
		buf_puts(out, "  BUSY leaves out the ");
		add_time(out, 0, in_probes);
		buf_puts(out, " that dowse's probes added to the polls.\n");
	}
	if (has_late)
		buf_puts(out, "  + Some of these were first seen at a poll, so their time in the queue before it is "
			      "missing.\n");
	if (has_older)
		buf_puts(out, "  OLDER tasks were spawned before tracing, and are timed from its start. One that never "
			      "woke may be missing.\n");
}

static void add_waits(const struct async_report *report, struct buf *out)
{
	if (!report->waits.count)
		return;
	buf_puts(out, "\nWhere tasks wait longest:\n  WAITING    COUNT     MEAN  AWAITS\n");
	for (size_t i = 0; i < MIN(report->waits.count, report->top); i++) {
		const struct async_row *row = &report->waits.items[i];
		add_time(out, TIME_WIDTH, row->ns);
		add_count(out, 9, row->count);
		add_time(out, TIME_WIDTH, row->ns / MAX(row->count, 1));
		const size_t indent = column_of(out) + 3;
		VEC_FOR (frame, &row->frames)
			add_wrapped(out, indent, frame == row->frames.items ? "  " : " > ", *frame);
		add_wrapped(out, indent, "", classes[row->task->kind->class]);
		buf_putc(out, '\n');
	}
	add_rest(out, report->waits.count, report->top);
}

static bool are_alike(const struct async_row *a, const struct async_row *b)
{
	return a->task == b->task && a->is_blocked == b->is_blocked && a->is_drop == b->is_drop;
}

static void add_poll_totals(struct buf *out, const struct async_row *row)
{
	add_time(out, 0, row->ns);
	buf_printf(out, " in %" PRIu64 " %s%s, the longest ", row->count, row->is_drop ? "drop" : "poll",
		   plural(row->count));
	add_time(out, 0, row->longest);
	if (row->in_progress)
		buf_printf(out, "; %" PRIu64 " STILL IN PROGRESS at the end", row->in_progress);
}

/* Adds the rows that are like `first`, under one heading. */
static void add_long_polls_of(const struct async_report *report, const struct async_row *first, struct buf *out)
{
	AUTO_VEC VEC(const struct async_row *) rows = { 0 };
	struct async_row sum = { .is_drop = first->is_drop };
	VEC_FOR (row, &report->long_polls) {
		if (!are_alike(row, first))
			continue;
		VEC_PUSH(&rows, row);
		sum.count += row->count;
		sum.in_progress += row->in_progress;
		sum.ns += row->ns;
		sum.longest = MAX(sum.longest, row->longest);
	}
	add_name(out, "  ", first->task->kind->name);
	buf_puts(out, first->is_blocked ? ", in a blocking call: " : ", computing: ");
	add_poll_totals(out, &sum);
	buf_putc(out, '\n');
	const size_t shown = MIN(rows.count, MAX(STACKS_OF_A_TASK, report->top / 3));
	for (size_t i = 0; i < shown; i++) {
		if (rows.count > 1) {
			buf_puts(out, "    ");
			add_poll_totals(out, rows.items[i]);
			buf_putc(out, '\n');
		}
		for (size_t depth = rows.items[i]->frames.count; depth--;) {
			add_name(out, "      ", rows.items[i]->frames.items[depth]);
			buf_putc(out, '\n');
		}
	}
	if (shown < rows.count)
		buf_printf(out, "    and %zu more stack%s\n", rows.count - shown, plural(rows.count - shown));
}

static void add_long_polls(const struct async_report *report, struct buf *out)
{
	buf_puts(out,
		 report->long_polls.count ? "\nPolls that blocked a worker for " : "\nNo poll blocked a worker for ");
	add_time(out, 0, report->tally->settings.over);
	buf_puts(out, report->long_polls.count ? " or more:\n" : " or more.\n");
	AUTO(table_deinit) struct table groups = { 0 };
	VEC_FOR (row, &report->long_polls) {
		const uintptr_t key[] = { (uintptr_t)row->task, row->is_blocked, row->is_drop };
		bool is_new = false;
		table_insert(&groups, key, sizeof(key), &is_new);
		if (is_new && groups.entries.count <= report->top)
			add_long_polls_of(report, row, out);
	}
	add_rest(out, groups.entries.count, report->top);
}

static void add_wakes(const struct async_report *report, struct buf *out)
{
	if (!report->wakes.count)
		return;
	buf_puts(out, "\nWho wakes whom, and the delay from wake to poll:\n"
		      "    WAKES     MEAN      MAX  WAKER -> TASK, at the future that it awaited\n");
	for (size_t i = 0; i < MIN(report->wakes.count, report->top); i++) {
		const struct async_row *row = &report->wakes.items[i];
		add_count(out, 9, row->count);
		add_time(out, TIME_WIDTH, row->ns / MAX(row->count, 1));
		add_time(out, TIME_WIDTH, row->longest);
		const size_t indent = column_of(out) + 3;
		add_name(out, row->waker_class == WAKER_IS_THREAD ? "  thread " : "  ", row->waker);
		add_wrapped(out, indent, " -> ", row->task->kind->name);
		if (!text_equal(row->frames.items[0], WAITING_FRAME))
			add_wrapped(out, indent, " at ", row->frames.items[0]);
		buf_putc(out, '\n');
	}
	add_rest(out, report->wakes.count, report->top);
}

static void add_worker(struct buf *out, const struct worker_row *worker)
{
	const struct poll_times *polls = &worker->thread->polls;
	add_count(out, 8, worker->thread->tid);
	const size_t name_end = column_of(out) + 17;
	add_name(out, "  ", worker->thread->name);
	buf_repeat(out, ' ', name_end - MIN(column_of(out), name_end));
	add_count(out, 9, polls->count);
	buf_printf(out, " %5.1f%%", percent_of((double)polls->busy, (double)worker->lived));
	add_time(out, TIME_WIDTH, polls->busy);
	add_time(out, TIME_WIDTH, polls->blocked);
	add_time(out, TIME_WIDTH, polls->runnable);
	add_time(out, TIME_WIDTH, polls->longest);
	buf_printf(out, "  %3.0f%%", percent_of((double)worker->held, (double)polls->busy));
	add_wrapped(out, 8, " ", worker->holder->kind->name);
	buf_putc(out, '\n');
}

static void add_workers(const struct async_report *report, struct buf *out)
{
	if (!report->workers.count)
		return;
	buf_puts(out,
		 "\nWorkers, with the part of their time in polls that was blocked, or waiting for a CPU:\n"
		 "     TID  THREAD             POLLS  SHARE     BUSY  BLOCKED   NO CPU MAX POLL  HELD LONGEST BY\n");
	for (size_t i = 0; i < MIN(report->workers.count, report->top); i++)
		add_worker(out, &report->workers.items[i]);
	add_rest(out, report->workers.count, report->top);
}

void async_report_add_text(const struct async_report *report, struct buf *out)
{
	add_tasks(report, out);
	add_waits(report, out);
	add_long_polls(report, out);
	add_wakes(report, out);
	add_workers(report, out);
}
