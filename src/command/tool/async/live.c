/* Adds the time that no probe has told of: the last wait of each live task, and the polls in progress. */
#include "base/clock.h"
#include "command/tool/async/tally.h"
#include "sampler/sleepers.h"
#include "system/process/proc.h"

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
	SEEN_IS_AWAY,
	SEEN_AWAY,
	SEEN_AWAY_BLOCKED,
	SEEN_AWAY_RUNNABLE,
	SEEN_TID,
	SEEN_TASK,
	SEEN_VALUES,
};

enum { STILL_BLOCKED = 1 };

/* What the script's arrays say of the polls in progress. */
struct open_polls {
	struct table seen;  /* From a thread and a task to their values. */
	struct table woken; /* From a thread to a time. */
	struct sleepers sleepers;
	struct arena arena;
};

struct open_poll {
	struct task_tally *task;
	struct thread_tally *thread;
	struct poll_times times;
	struct poll_times away;		/* The part in which it held no worker. */
	const struct stack *blocked_at; /* Either may be NULL. */
	const struct stack *running_at;
	bool has_ended;
	bool is_drop;
};

static void open_polls_deinit(struct open_polls *polls)
{
	table_deinit(&polls->seen);
	table_deinit(&polls->woken);
	sleepers_deinit(&polls->sleepers);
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

/* Adds the wait that a thread is still in. */
static void add_open_wait(struct async_tally *tally, const struct open_polls *polls, const struct value *seen,
			  struct open_poll *poll)
{
	const uint64_t left = seen[SEEN_LEFT].integer;
	const uint64_t end = MIN(poll->thread->exited ?: tally->ended, tally->ended);
	if (!left || left > end)
		return;
	const struct table_entry *entry = table_find(&polls->woken, &seen[SEEN_TID].integer, sizeof(uint64_t));
	const uint64_t noted = entry ? entry->number : left;
	const uint64_t woken = noted == STILL_BLOCKED ? end : MIN(MAX(noted, left), end);
	poll_stacks_add(&poll->task->stacks[EVENT_BLOCKED], seen + SEEN_USER, woken - left);
	poll_stacks_add(&poll->task->stacks[EVENT_RUNNABLE], seen + SEEN_USER, end - woken);
	poll->times.blocked += woken - left;
	poll->times.runnable += end - woken;
	if (seen[SEEN_IS_AWAY].integer) {
		poll->away.blocked += woken - left;
		poll->away.runnable += end - woken;
	} else if (woken - left > seen[SEEN_LONGEST_BLOCK].integer) {
		poll->blocked_at = seen[SEEN_USER].stack->stack;
	}
}

static void split_seen_poll(struct async_tally *tally, const struct open_polls *polls, const struct value *seen,
			    struct open_poll *poll)
{
	poll->times.blocked = seen[SEEN_BLOCKED].integer;
	poll->times.runnable = seen[SEEN_RUNNABLE].integer;
	poll->blocked_at = seen[SEEN_BLOCKED_AT].stack->stack;
	poll->running_at = seen[SEEN_RUNNING_AT].stack->stack;
	const int64_t away = (int64_t)(seen[SEEN_AWAY].integer + (seen[SEEN_IS_AWAY].integer ? poll->times.busy : 0));
	poll->away = (struct poll_times){ .busy = MAX(away, 0),
					  .blocked = seen[SEEN_AWAY_BLOCKED].integer,
					  .runnable = seen[SEEN_AWAY_RUNNABLE].integer };
	add_open_wait(tally, polls, seen, poll);
}

/* Returns the total weight, and sets `heaviest` if there is a stack. */
static uint64_t copy_stacks(struct poll_stacks *to, const struct poll_stacks *from, const struct stack **heaviest)
{
	uint64_t total = 0, most = 0;
	VEC_FOR (stack, from) {
		VEC_PUSH(to, *stack);
		total += stack->weight;
		*heaviest = stack->weight > most ? stack->user : *heaviest;
		most = MAX(most, stack->weight);
	}
	return total;
}

/* The script did not know that the thread was in a poll. What it neither slept nor was sampled counts as runnable. */
static void split_older_poll(const struct async_tally *tally, struct open_poll *poll)
{
	struct poll_stacks *stacks = poll->task->stacks;
	struct thread_tally *thread = poll->thread;
	struct poll_times *times = &poll->times;
	const uint64_t samples = copy_stacks(&stacks[EVENT_RUNNING], &thread->early_samples, &poll->running_at);
	const uint64_t blocked = copy_stacks(&stacks[EVENT_BLOCKED], &thread->early_blocks, &poll->blocked_at);
	const uint64_t period = NS_PER_SECOND / tally->settings.frequency;
	times->blocked = MIN(blocked, times->busy);
	times->runnable = times->busy - MIN(times->blocked + (samples + 1) * period, times->busy);
	/* It lost its CPU where it ran. */
	VEC_FOR (stack, &thread->early_samples) {
		if (times->runnable)
			VEC_PUSH(&stacks[EVENT_RUNNABLE],
				 { .user = stack->user,
				   .weight = times->runnable / MAX(samples, 1) * stack->weight + 1 });
	}
}

/* If its thread is asleep now, that sleep is the time that nothing has told of. */
static struct error *split_stuck_older_poll(struct async_tally *tally, struct open_polls *polls, pid_t pid,
					    struct open_poll *poll)
{
	split_older_poll(tally, poll);
	struct thread_status status;
	if (!thread_status_read(pid, poll->thread->tid, &status))
		return NULL;
	poll->thread->name = arena_strdup(&tally->arena, status.name);
	if (status.is_running)
		return NULL;
	const uint64_t asleep = poll->times.runnable;
	TRY(sleepers_look(&polls->sleepers, pid));
	const struct stack *stack = sleepers_stack(&polls->sleepers, poll->thread->tid);
	if (stack && asleep)
		VEC_PUSH(&poll->task->stacks[EVENT_BLOCKED], { .user = stack, .weight = asleep });
	poll->blocked_at = asleep > poll->times.blocked ? stack : poll->blocked_at;
	poll->times.blocked += asleep;
	poll->times.runnable = 0;
	return NULL;
}

/* What the script does at poll-done. */
static void end_poll(struct async_tally *tally, struct open_poll *poll)
{
	struct poll_times *times = &poll->times;
	times->blocked = MIN(times->blocked, times->busy);
	times->runnable = MIN(times->runnable, times->busy - times->blocked);
	const struct poll_times held = poll_times_without(*times, &poll->away);
	const uint64_t own = held.busy - held.runnable;
	const bool is_blocked = 2 * held.blocked >= own;
	const struct stack *stack = is_blocked ? poll->blocked_at : poll->running_at;
	/* It may have handed its worker over before tracing began. */
	const bool was_away = task_stack_is_in_place(&tally->namer, poll->task->kind, stack);
	async_add_polls(tally, poll->task, poll->thread->tid, times,
			was_away ? &(struct poll_times){ .count = times->count } : &held);
	if (own >= tally->settings.over)
		async_add_long_polls(tally, (struct long_poll_tally){ .task = poll->task,
								      .is_blocked = is_blocked,
								      .is_drop = poll->is_drop,
								      .stack = stack,
								      .count = 1,
								      .in_progress = !poll->has_ended,
								      .ns = held.busy,
								      .longest = held.busy });
}

void async_add_older_poll(struct async_tally *tally, struct task_tally *task, struct thread_tally *thread, uint64_t ns)
{
	struct open_poll poll = {
		.task = task, .thread = thread, .times = { .count = 1, .busy = ns, .longest = ns }, .has_ended = true
	};
	split_older_poll(tally, &poll);
	end_poll(tally, &poll);
	thread->has_polled = true;
}

static struct error *add_open_poll(struct async_tally *tally, struct open_polls *polls, const struct live_task *live)
{
	struct open_poll poll = {
		.task = async_task(tally, live->kind),
		.thread = async_thread(tally, live->polling_tid),
		.times = { .count = !live->is_drop, .busy = live->polling_ns, .longest = live->polling_ns },
		.is_drop = live->is_drop
	};
	const uint64_t key[] = { live->polling_tid, live->id };
	const struct table_entry *entry = table_find(&polls->seen, key, sizeof(key));
	if (entry)
		split_seen_poll(tally, polls, entry->pointer, &poll);
	else if (live->is_older && !poll.thread->has_polled)
		TRY(split_stuck_older_poll(tally, polls, live->pid, &poll));
	end_poll(tally, &poll);
	return NULL;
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
		async_add_wait(tally, task, (struct wait_tally){ .chain = live->chain });
	}
	struct wait_tally *wait = &tally->waits.items[entry->number];
	wait->count++;
	wait->waited += live->waited_ns + live->nested_ns;
	wait->queued += live->queued_ns;
	task->waited += live->waited_ns + live->nested_ns;
	task->queued += live->queued_ns;
}

struct error *async_tally_add_live(struct async_tally *tally, struct listener *listener)
{
	AUTO_VEC struct live_tasks tasks = { 0 };
	AUTO(open_polls_deinit) struct open_polls polls = { 0 };
	AUTO(table_deinit) struct table places = { 0 };
	sleepers_init(&polls.sleepers, session_stacks(listener->session));
	TRY(async_live_tasks(tally->provider, &tasks));
	TRY(listener_read_array(listener, "seen", note_seen, &polls));
	TRY(listener_read_array(listener, "woken", note_woken, &polls));
	VEC_FOR (live, &tasks) {
		struct task_tally *task = async_task(tally, live->kind);
		task->live += !live->is_drop;
		if (live->waited_ns || live->queued_ns || live->nested_ns)
			add_live_wait(tally, &places, task, live);
		if (live->polling_tid)
			TRY(add_open_poll(tally, &polls, live));
	}
	return NULL;
}
