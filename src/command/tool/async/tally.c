#include "command/tool/async/tally.h"

#include "base/text.h"

/* A row of a printa(). */
struct line {
	const struct value *keys;
	const struct cell *const *cells;
};

void async_tally_deinit(struct async_tally *tally)
{
	TABLE_FOR (entry, &tally->tasks) {
		for (enum event_state state = 0; state < EVENT_STATES; state++)
			vec_deinit(&((struct task_tally *)entry->pointer)->stacks[state]);
	}
	TABLE_FOR (entry, &tally->threads) {
		struct thread_tally *thread = entry->pointer;
		vec_deinit(&thread->early_samples);
		vec_deinit(&thread->early_blocks);
		table_deinit(&thread->busy_by_task);
	}
	task_namer_deinit(&tally->namer);
	table_deinit(&tally->tasks);
	table_deinit(&tally->threads);
	vec_deinit(&tally->waits);
	vec_deinit(&tally->long_polls);
	arena_deinit(&tally->arena);
}

struct task_tally *async_task(struct async_tally *tally, uint64_t number)
{
	static const struct task_kind unknown = { .name = "[unknown task]" };
	const struct task_kind *kind = async_kind(tally->provider, number) ?: &unknown;
	AUTO_FREE char *key = xasprintf("%d%s", kind->class, kind->name);
	struct table_entry *entry = table_insert(&tally->tasks, key, strlen(key), NULL);
	if (!entry->pointer)
		entry->pointer =
			arena_copy(&tally->arena, &(struct task_tally){ .kind = kind }, sizeof(struct task_tally));
	return entry->pointer;
}

struct thread_tally *async_thread(struct async_tally *tally, uint64_t id)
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

void async_add_wait(struct async_tally *tally, struct task_tally *task, struct wait_tally wait)
{
	wait.task = task;
	task->waited += wait.waited;
	task->queued += wait.queued;
	task_namer_learn(&tally->namer, wait.chain);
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

struct poll_times poll_times_without(struct poll_times times, const struct poll_times *away)
{
	times.busy -= MIN(away->busy, times.busy);
	times.blocked = MIN(times.blocked - MIN(away->blocked, times.blocked), times.busy);
	times.runnable = MIN(times.runnable - MIN(away->runnable, times.runnable), times.busy - times.blocked);
	times.longest = MIN(times.longest, times.busy);
	return times;
}

void async_add_polls(struct async_tally *tally, struct task_tally *task, uint64_t tid, const struct poll_times *times,
		     const struct poll_times *held)
{
	add_times(&task->polls, times);
	if (task->kind->class == TASK_BLOCKING)
		return;
	struct thread_tally *thread = async_thread(tally, tid);
	add_times(&thread->polls, held);
	table_insert(&thread->busy_by_task, &task, sizeof(void *), NULL)->number += held->busy;
}

void poll_stacks_add(struct poll_stacks *stacks, const struct value *keys, uint64_t weight)
{
	if (weight)
		VEC_PUSH(stacks, { .user = keys[0].stack->stack, .kernel = keys[1].stack->stack, .weight = weight });
}

void async_add_long_polls(struct async_tally *tally, struct long_poll_tally polls)
{
	/* The provider does not see every block_in_place. */
	const struct task_kind *kind = polls.task->kind;
	if (kind->class != TASK_BLOCKING && !task_stack_is_in_place(&tally->namer, kind, polls.stack))
		VEC_PUSH(&tally->long_polls, polls);
}

static void take_thread(struct async_tally *tally, const struct line *line)
{
	struct thread_tally *thread = async_thread(tally, line->keys[0].integer);
	thread->name = arena_strdup(&tally->arena, line->keys[1].bytes);
	thread->has_polled |= line->keys[2].integer;
	thread->started = line->cells[0]->value;
}

static void take_role(struct async_tally *tally, const struct line *line)
{
	async_thread(tally, line->keys[0].integer)->is_worker = line->cells[0]->value;
}

static void take_exit(struct async_tally *tally, const struct line *line)
{
	async_thread(tally, line->keys[0].integer)->exited = line->cells[0]->value;
}

static void take_spawned(struct async_tally *tally, const struct line *line)
{
	struct task_tally *task = async_task(tally, line->keys[0].integer);
	task->spawned += line->cells[0]->value;
	task->seen_late += line->keys[1].integer == TASK_SEEN_LATE ? line->cells[0]->value : 0;
}

static void take_ended(struct async_tally *tally, const struct line *line)
{
	struct task_tally *task = async_task(tally, line->keys[0].integer);
	*(line->keys[1].integer == TASK_FINISHED ? &task->finished : &task->cancelled) += line->cells[0]->value;
}

static void take_waits(struct async_tally *tally, const struct line *line)
{
	enum { KIND, CHAIN, WAKER, THREAD };
	async_add_wait(tally, async_task(tally, line->keys[KIND].integer),
		       (struct wait_tally){
			       .chain = line->keys[CHAIN].integer,
			       .waker = line->keys[WAKER].integer ? async_task(tally, line->keys[WAKER].integer) : NULL,
			       .waking_thread = (pid_t)line->keys[THREAD].integer,
			       .waited = line->cells[0]->value,
			       .count = line->cells[1]->count,
			       .queued = line->cells[1]->value,
			       .longest_queued = line->cells[2]->value });
}

static void take_nested(struct async_tally *tally, const struct line *line)
{
	async_add_wait(tally, async_task(tally, line->keys[0].integer),
		       (struct wait_tally){ .chain = line->keys[1].integer, .waited = line->cells[0]->value });
}

static void take_polls(struct async_tally *tally, const struct line *line)
{
	enum {
		BUSY,
		LONGEST_HELD,
		PAUSED,
		BLOCKED,
		RUNNABLE,
		DROPS,
		AWAY,
		AWAY_BLOCKED,
		AWAY_RUNNABLE,
		LONGEST_WITH_AWAY
	};
	const struct cell *const *cells = line->cells;
	struct poll_times times = { .count = cells[BUSY]->count - MIN(cells[DROPS]->value, cells[BUSY]->count),
				    .busy = cells[BUSY]->value,
				    .longest = cells[LONGEST_HELD]->value,
				    .in_probes = cells[PAUSED]->value,
				    .blocked = cells[BLOCKED]->value,
				    .runnable = cells[RUNNABLE]->value };
	const struct poll_times held =
		poll_times_without(times, &(struct poll_times){ .busy = cells[AWAY]->value,
								.blocked = cells[AWAY_BLOCKED]->value,
								.runnable = cells[AWAY_RUNNABLE]->value });
	if (cells[AWAY]->value)
		times.longest = MAX(cells[LONGEST_HELD]->value, cells[LONGEST_WITH_AWAY]->value);
	async_add_polls(tally, async_task(tally, line->keys[0].integer), line->keys[1].integer, &times, &held);
}

static void take_stacks(struct async_tally *tally, const struct line *line)
{
	struct task_tally *task = async_task(tally, line->keys[0].integer);
	/* The probes' time is known, so a sample in one must not claim a share of the program's. */
	if (!named_stack_is_in_uprobe(line->keys[2].stack))
		poll_stacks_add(&task->stacks[EVENT_RUNNING], line->keys + 1, line->cells[0]->value);
	poll_stacks_add(&task->stacks[EVENT_BLOCKED], line->keys + 1, line->cells[1]->value);
	poll_stacks_add(&task->stacks[EVENT_RUNNABLE], line->keys + 1, line->cells[2]->value);
}

static void take_early(struct async_tally *tally, const struct line *line)
{
	struct thread_tally *thread = async_thread(tally, line->keys[0].integer);
	poll_stacks_add(&thread->early_samples, line->keys + 1, line->cells[0]->value);
	poll_stacks_add(&thread->early_blocks, line->keys + 1, line->cells[1]->value);
}

static void take_older(struct async_tally *tally, const struct line *line)
{
	struct thread_tally *thread = async_thread(tally, line->keys[1].integer);
	thread->name = arena_strdup(&tally->arena, line->keys[2].bytes);
	async_add_older_poll(tally, async_task(tally, line->keys[0].integer), thread, line->cells[0]->value);
}

static void take_long_polls(struct async_tally *tally, const struct line *line)
{
	async_add_long_polls(tally, (struct long_poll_tally){ .task = async_task(tally, line->keys[0].integer),
							      .is_blocked = line->keys[1].integer,
							      .is_drop = line->keys[2].integer,
							      .stack = line->keys[3].stack->stack,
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
		{ "early ", take_early },   { "older ", take_older },	{ "role ", take_role },
	};
	AUTO_VEC struct value_list keys = { 0 };
	for (const struct taker *taker = takers; taker < takers + ARRAY_LEN(takers); taker++) {
		if (!text_starts_with(format, taker->word))
			continue;
		VEC_FOR (row, &report->rows) {
			load_keys(report->columns[0], row->key, &keys);
			const struct cell *const *cells = &report->cells.items[row->index * report->column_count];
			taker->take(tally, &(struct line){ .keys = keys.items, .cells = cells });
		}
	}
}
