#include "command/tool/async/tally.h"

#include "base/text.h"

/* The members of the script's seen_t, and its keys. */
enum {
	SEEN_BLOCKED,
	SEEN_RUNNABLE,
	SEEN_LEFT,
	SEEN_USER,
	SEEN_KERNEL,
	SEEN_LONGEST_BLOCK,
	SEEN_BLOCKED_AT,
	SEEN_RUNNING_AT,
	SEEN_SAMPLES,
	SEEN_IS_SEEN,
	SEEN_TID,
	SEEN_TASK,
	SEEN_VALUES,
};

enum { MOST_COLUMNS = 5, STILL_BLOCKED = 1 };

/* A row of a printa(). */
struct line {
	const struct value *keys;
	const struct cell *cells[MOST_COLUMNS];
};

/* What the script's arrays say of the polls in progress. */
struct open_polls {
	struct table seen;  /* From a thread and a task to their values. */
	struct table woken; /* From a thread to a time. */
	struct arena arena;
};

void async_tally_deinit(struct async_tally *tally)
{
	TABLE_FOR (entry, &tally->tasks) {
		for (enum event_state state = 0; state < EVENT_STATES; state++)
			vec_deinit(&((struct task_tally *)entry->pointer)->stacks[state]);
	}
	TABLE_FOR (entry, &tally->threads)
		table_deinit(&((struct thread_tally *)entry->pointer)->busy_by_task);
	task_namer_deinit(&tally->namer);
	table_deinit(&tally->tasks);
	table_deinit(&tally->threads);
	vec_deinit(&tally->waits);
	vec_deinit(&tally->long_polls);
	arena_deinit(&tally->arena);
}

static struct task_tally *task_of(struct async_tally *tally, uint64_t number)
{
	static const struct task_kind unknown = { .name = "[unknown task]" };
	const struct task_kind *kind = async_kind(tally->provider, number) ?: &unknown;
	AUTO_FREE char *key = xasprintf("%d%s", kind->class, kind->name);
	struct table_entry *entry = table_insert(&tally->tasks, key, strlen(key), NULL);
	if (!entry->pointer) {
		entry->pointer =
			arena_copy(&tally->arena, &(struct task_tally){ .kind = kind }, sizeof(struct task_tally));
		task_namer_learn(&tally->namer, kind, 0);
	}
	return entry->pointer;
}

static struct thread_tally *thread_of(struct async_tally *tally, uint64_t id)
{
	pid_t tid = (pid_t)id;
	struct table_entry *entry = table_insert(&tally->threads, &tid, sizeof(tid), NULL);
	if (!entry->pointer)
		entry->pointer = arena_copy(&tally->arena, &(struct thread_tally){ .tid = tid, .name = "" },
					    sizeof(struct thread_tally));
	return entry->pointer;
}

const struct thread_tally *async_tally_thread(const struct async_tally *tally, pid_t tid)
{
	const struct table_entry *entry = table_find(&tally->threads, &tid, sizeof(tid));
	return entry ? entry->pointer : NULL;
}

static void add_wait(struct async_tally *tally, struct task_tally *task, struct wait_tally wait)
{
	wait.task = task;
	task->waited += wait.waited;
	task->queued += wait.queued;
	task_namer_learn(&tally->namer, task->kind, wait.chain);
	VEC_PUSH(&tally->waits, wait);
}

static void add_times(struct poll_times *sum, const struct poll_times *times)
{
	sum->count += times->count;
	sum->busy += times->busy;
	sum->blocked += times->blocked;
	sum->runnable += times->runnable;
	sum->in_probes += times->in_probes;
	sum->longest = MAX(sum->longest, times->longest);
}

static void add_polls(struct async_tally *tally, struct task_tally *task, uint64_t tid, const struct poll_times *times)
{
	add_times(&task->polls, times);
	if (task->kind->class == TASK_BLOCKING)
		return;
	struct thread_tally *thread = thread_of(tally, tid);
	add_times(&thread->polls, times);
	table_insert(&thread->busy_by_task, &task, sizeof(void *), NULL)->number += times->busy;
}

/* `stacks` are the user's and the kernel's. */
static void add_stack(struct task_tally *task, enum event_state state, const struct value *stacks, uint64_t weight)
{
	if (weight)
		VEC_PUSH(&task->stacks[state],
			 { .user = stacks[0].stack->stack, .kernel = stacks[1].stack->stack, .weight = weight });
}

static void add_long_polls(struct async_tally *tally, struct long_poll_tally polls)
{
	if (polls.task->kind->class != TASK_BLOCKING)
		VEC_PUSH(&tally->long_polls, polls);
}

static void take_thread(struct async_tally *tally, const struct line *line)
{
	struct thread_tally *thread = thread_of(tally, line->keys[0].integer);
	thread->name = arena_strdup(&tally->arena, line->keys[1].bytes);
	thread->started = line->cells[0]->value;
}

static void take_exit(struct async_tally *tally, const struct line *line)
{
	thread_of(tally, line->keys[0].integer)->exited = line->cells[0]->value;
}

static void take_spawned(struct async_tally *tally, const struct line *line)
{
	task_of(tally, line->keys[0].integer)->spawned += line->cells[0]->value;
}

static void take_ended(struct async_tally *tally, const struct line *line)
{
	struct task_tally *task = task_of(tally, line->keys[0].integer);
	*(line->keys[1].integer == TASK_FINISHED ? &task->finished : &task->cancelled) += line->cells[0]->value;
}

static void take_waits(struct async_tally *tally, const struct line *line)
{
	enum { KIND, CHAIN, WAKER, THREAD };
	add_wait(tally, task_of(tally, line->keys[KIND].integer),
		 (struct wait_tally){ .chain = line->keys[CHAIN].integer,
				      .waker = line->keys[WAKER].integer ? task_of(tally, line->keys[WAKER].integer)
									 : NULL,
				      .waking_thread = (pid_t)line->keys[THREAD].integer,
				      .waited = line->cells[0]->value,
				      .count = line->cells[1]->count,
				      .queued = line->cells[1]->value,
				      .longest_queued = line->cells[2]->value });
}

static void take_nested(struct async_tally *tally, const struct line *line)
{
	add_wait(tally, task_of(tally, line->keys[0].integer),
		 (struct wait_tally){ .chain = line->keys[1].integer, .waited = line->cells[0]->value });
}

static void take_polls(struct async_tally *tally, const struct line *line)
{
	add_polls(tally, task_of(tally, line->keys[0].integer), line->keys[1].integer,
		  &(struct poll_times){ .count = line->cells[0]->count,
					.busy = line->cells[0]->value,
					.longest = line->cells[1]->value,
					.in_probes = line->cells[2]->value,
					.blocked = line->cells[3]->value,
					.runnable = line->cells[4]->value });
}

static void take_stacks(struct async_tally *tally, const struct line *line)
{
	struct task_tally *task = task_of(tally, line->keys[0].integer);
	/* The probes' time is known, so a sample in one must not claim a share of the program's. */
	if (!named_stack_is_in_uprobe(line->keys[2].stack))
		add_stack(task, EVENT_RUNNING, line->keys + 1, line->cells[0]->value);
	add_stack(task, EVENT_BLOCKED, line->keys + 1, line->cells[1]->value);
	add_stack(task, EVENT_RUNNABLE, line->keys + 1, line->cells[2]->value);
}

static void take_long_polls(struct async_tally *tally, const struct line *line)
{
	add_long_polls(tally, (struct long_poll_tally){ .task = task_of(tally, line->keys[0].integer),
							.is_blocked = line->keys[1].integer,
							.stack = line->keys[2].stack->stack,
							.count = line->cells[0]->count,
							.ns = line->cells[0]->value,
							.longest = line->cells[1]->value });
}

void async_tally_take(struct async_tally *tally, const char *format, const struct report *report)
{
	static const struct taker {
		const char *word;
		void (*take)(struct async_tally *tally, const struct line *line);
	} takers[] = {
		{ "thread ", take_thread }, { "exit ", take_exit },	{ "spawned ", take_spawned },
		{ "ended ", take_ended },   { "waits ", take_waits },	{ "nested ", take_nested },
		{ "polls ", take_polls },   { "stacks ", take_stacks }, { "long ", take_long_polls },
	};
	AUTO_VEC struct value_list keys = { 0 };
	for (const struct taker *taker = takers; taker < takers + ARRAY_LEN(takers); taker++) {
		if (!text_starts_with(format, taker->word))
			continue;
		VEC_FOR (row, &report->rows) {
			load_keys(report->columns[0], row->key, &keys);
			struct line line = { .keys = keys.items };
			for (size_t i = 0; i < MIN(report->column_count, MOST_COLUMNS); i++)
				line.cells[i] = report_cell(report, row, i);
			taker->take(tally, &line);
		}
	}
}

static void open_polls_deinit(struct open_polls *polls)
{
	table_deinit(&polls->seen);
	table_deinit(&polls->woken);
	arena_deinit(&polls->arena);
}

static void note_seen(void *context, const struct value_list *values)
{
	struct open_polls *polls = context;
	const uint64_t key[] = { values->items[SEEN_TID].integer, values->items[SEEN_TASK].integer };
	table_insert(&polls->seen, key, sizeof(key), NULL)->pointer =
		arena_copy(&polls->arena, values->items, SEEN_VALUES * sizeof(struct value));
}

static void note_woken(void *context, const struct value_list *values)
{
	struct open_polls *polls = context;
	table_insert(&polls->woken, &values->items[1].integer, sizeof(uint64_t), NULL)->number =
		values->items[0].integer;
}

/* Adds the wait that a thread is still in, and returns the stack of the poll's longest block. */
static const struct stack *add_open_wait(struct async_tally *tally, struct task_tally *task,
					 const struct open_polls *polls, const struct value *seen,
					 struct poll_times *times)
{
	const uint64_t left = seen[SEEN_LEFT].integer;
	const uint64_t end = MIN(thread_of(tally, seen[SEEN_TID].integer)->exited ?: tally->ended, tally->ended);
	if (!left || left > end)
		return seen[SEEN_BLOCKED_AT].stack->stack;
	const struct table_entry *entry = table_find(&polls->woken, &seen[SEEN_TID].integer, sizeof(uint64_t));
	const uint64_t woken = !entry				? left
			       : entry->number == STILL_BLOCKED ? end
								: MIN(MAX(entry->number, left), end);
	add_stack(task, EVENT_BLOCKED, seen + SEEN_USER, woken - left);
	add_stack(task, EVENT_RUNNABLE, seen + SEEN_USER, end - woken);
	times->blocked += woken - left;
	times->runnable += end - woken;
	return seen[woken - left > seen[SEEN_LONGEST_BLOCK].integer ? SEEN_USER : SEEN_BLOCKED_AT].stack->stack;
}

/* What the script does at poll-done. */
static void add_open_poll(struct async_tally *tally, struct task_tally *task, const struct live_task *live,
			  const struct open_polls *polls)
{
	struct poll_times times = { .count = 1, .busy = live->polling_ns, .longest = live->polling_ns };
	const uint64_t key[] = { live->polling_tid, live->id };
	const struct table_entry *entry = table_find(&polls->seen, key, sizeof(key));
	const struct stack *blocked_at = NULL, *running_at = NULL;
	if (entry) {
		const struct value *seen = entry->pointer;
		times.blocked = seen[SEEN_BLOCKED].integer;
		times.runnable = seen[SEEN_RUNNABLE].integer;
		blocked_at = add_open_wait(tally, task, polls, seen, &times);
		running_at = seen[SEEN_RUNNING_AT].stack->stack;
	}
	times.blocked = MIN(times.blocked, times.busy);
	times.runnable = MIN(times.runnable, times.busy - times.blocked);
	add_polls(tally, task, live->polling_tid, &times);

	const uint64_t own = times.busy - times.runnable;
	const bool is_blocked = 2 * times.blocked >= own;
	if (own >= tally->over)
		add_long_polls(tally, (struct long_poll_tally){ .task = task,
								.is_blocked = is_blocked,
								.stack = is_blocked ? blocked_at : running_at,
								.count = 1,
								.in_progress = 1,
								.ns = times.busy,
								.longest = times.busy });
}

/* A hundred thousand tasks may be in one chain. */
static void add_live_wait(struct async_tally *tally, struct table *places, struct task_tally *task,
			  const struct live_task *live)
{
	const uint64_t key[] = { (uintptr_t)task, live->chain };
	bool is_new = false;
	struct table_entry *entry = table_insert(places, key, sizeof(key), &is_new);
	if (is_new) {
		entry->number = tally->waits.count;
		add_wait(tally, task, (struct wait_tally){ .chain = live->chain });
	}
	struct wait_tally *wait = &tally->waits.items[entry->number];
	wait->count++;
	wait->waited += live->waited_ns;
	wait->queued += live->queued_ns;
	task->waited += live->waited_ns;
	task->queued += live->queued_ns;
}

struct error *async_tally_add_live(struct async_tally *tally, struct listener *listener)
{
	AUTO_VEC struct live_tasks tasks = { 0 };
	AUTO(open_polls_deinit) struct open_polls polls = { 0 };
	AUTO(table_deinit) struct table places = { 0 };
	TRY(async_live_tasks(tally->provider, &tasks));
	TRY(listener_read_array(listener, "seen", note_seen, &polls));
	TRY(listener_read_array(listener, "woken", note_woken, &polls));
	VEC_FOR (live, &tasks) {
		struct task_tally *task = task_of(tally, live->kind);
		task->live++;
		if (live->waited_ns || live->queued_ns)
			add_live_wait(tally, &places, task, live);
		if (live->polling_tid)
			add_open_poll(tally, task, live, &polls);
	}
	return NULL;
}
