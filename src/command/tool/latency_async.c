/*
 * Pairs the steps of async functions into calls.
 *
 * A call is known by its frame while a thread runs its body, and by the address of its state while it is suspended.
 * Only a step ends it, so a time never rests on a chain. One that is dropped leaves no step: it counts as cancelled
 * when its address is used again, or else at the end, by what has become of its task.
 */
#include "command/tool/latency_async.h"

#include <stdio.h>

#include "abi/async_step.h"
#include "base/text.h"
#include "command/tool/async/frames.h"
#include "stack/stacks.h"
#include "trace/session/session.h"

/* What the records hold. All but "complete" start with a moment. */
enum { MOMENT_VALUES = 4 };
enum { POLL_TASK = MOMENT_VALUES, POLL_CHAIN, POLL_QUEUED, POLL_KIND };
enum { IN_TASK = MOMENT_VALUES + STEP_ARGUMENTS, IN_KIND, IN_PROCESS, IN_PID, IN_TID, IN_THREAD_NAME };

struct future_key {
	uint64_t process;
	uint64_t address;
};

/* A body that a thread is running. */
struct visit {
	struct async_call *call;
	uint64_t frame;
	uint64_t task;
	struct moment entered;
	bool is_early; /* It was entered before its task's poll was told of, if it has a task. */
};

struct poller {
	VEC(struct visit) visits;	  /* The innermost last. */
	VEC(struct future_key) newcomers; /* The calls that the poll under way has suspended for the first time. */
};

DEFINE_MAP(call_map, struct future_key, struct async_call *, map_hash_bytes, map_equal_bytes);
DEFINE_MAP(task_map, uint64_t, struct watched_task *, map_hash_bytes, map_equal_bytes);
DEFINE_MAP(poller_map, uint64_t, struct poller, map_hash_bytes, map_equal_bytes);
DEFINE_MAP(count_map, uint64_t, size_t, map_hash_bytes, map_equal_bytes);

struct async_timer {
	struct listener *listener;
	const struct latency_flags *flags;
	struct async_tasks *provider; /* NULL if the program has no executor that dowse knows. */
	struct task_namer namer;
	struct table functions; /* By probe. */
	struct call_map suspended;
	struct task_map tasks;
	struct poller_map pollers;
	struct count_map calls_in_chains;
	struct older_calls older;
	uint64_t unseen_count; /* Polls after which the chain had more calls than were open. */
	bool has_timed;
};

static struct timed_function *function_of(struct async_timer *timer, const struct probe *probe)
{
	struct table_entry *entry = table_insert(&timer->functions, &probe, sizeof(const struct probe *), NULL);
	if (!entry->pointer) {
		const struct user_probe *user = probe->data;
		struct timed_function *function = entry->pointer = NEW(struct timed_function);
		*function = (struct timed_function){ .probe = probe, .frame_name = user->async->label };
		table_put(&timer->namer.futures, function->frame_name, NULL);
	}
	return entry->pointer;
}

struct async_timer *async_timer_new(struct listener *listener, const struct latency_flags *flags)
{
	struct async_timer *timer = NEW(struct async_timer);
	*timer = (struct async_timer){ .listener = listener,
				       .flags = flags,
				       .provider = async_tasks_of(session_catalog(listener->session)) };
	timer->namer.chains = timer->provider ? async_chains(timer->provider) : NULL;
	timer->namer.store = stacks_store(session_stacks(listener->session));
	VEC_FOR (enabling, session_enablings(listener->session)) {
		if (text_equal(enabling->probe->name, "step"))
			function_of(timer, enabling->probe);
	}
	return timer;
}

struct task_namer *async_timer_namer(struct async_timer *timer)
{
	return &timer->namer;
}

bool async_timer_has_timed(const struct async_timer *timer)
{
	return timer->has_timed;
}

static void call_free(struct async_call *call)
{
	task_remove_call(call);
	free(call);
}

static struct watched_task *find_task(const struct async_timer *timer, uint64_t id)
{
	const struct task_map_entry *entry = task_map_find(&timer->tasks, id);
	return entry ? entry->value : NULL;
}

static void forget_task(struct async_timer *timer, struct watched_task *task)
{
	task_map_remove(&timer->tasks, task_map_find(&timer->tasks, task->id));
	task_free(task);
}

static void add_polling(struct async_timer *timer, struct watched_task *task, struct moment to)
{
	const bool explains = latency_explains(timer->flags);
	task_add_polling(task, explains ? latency_timeline_of(timer->listener, task->until.thread) : NULL, to);
}

/* Another thread may take a task before the end of its last poll has been told, or tracing may end first. */
static void cut_poll_short(struct async_timer *timer, struct watched_task *task, uint64_t time)
{
	if (task->until.thread)
		add_polling(timer, task, (struct moment){ .time = time });
}

static struct watched_task *add_task(struct async_timer *timer, uint64_t id, uint64_t kind, struct moment from)
{
	struct watched_task *task = task_map_insert(&timer->tasks, id, NULL)->value = NEW(struct watched_task);
	*task = (struct watched_task){
		.id = id, .kind = kind, .timeline.is_drawn = timer->listener->recorder, .until = from
	};
	return task;
}

static struct watched_task *task_at_step(struct async_timer *timer, const struct value *values, struct moment now)
{
	const uint64_t id = values[IN_TASK].integer;
	struct watched_task *task = find_task(timer, id);
	if (!task)
		return id ? add_task(timer, id, values[IN_KIND].integer, now) : NULL;
	if (task->until.thread == now.thread) {
		add_polling(timer, task, now);
	} else {
		task->timeline.lost_until = now.time;
		task->until = now;
	}
	return task;
}

static void report_call(struct async_timer *timer, const struct async_call *call, uint64_t end, bool is_in_progress)
{
	struct watched_task *task = call->has_changed_tasks ? NULL : call->task;
	const uint64_t paused_ns = task ? task->paused_ns - call->task_paused : call->paused_ns;
	struct timed_call timed = { .period = { .from = call->started, .to = MAX(end, call->started) },
				    .pid = call->pid,
				    .tid = call->tid,
				    .is_in_progress = is_in_progress,
				    .is_async = true };
	timed.paused_ns = MIN(paused_ns, call_ns(&timed));
	if (!is_in_progress) {
		latency_count_call(timer->listener, call->function->probe, &timed);
		timer->has_timed = true;
	}
	if (call_ns(&timed) < timer->flags->over_ns || (!is_in_progress && !latency_explains(timer->flags)))
		return;
	timed.function = xstrdup(call->function->probe->function);
	timed.thread_name = xstrdup(call->thread_name);
	timed.frame_name = call->function->frame_name;
	timed.has_changed_tasks = call->has_changed_tasks;
	if (call->task) {
		timed.task = call->task->id;
		timed.kind = async_kind(timer->provider, call->task->kind);
		timed.stacks.chain = call->task->chain;
	}
	latency_add_slow_call(timer->listener, &timed, task ? &task->timeline : NULL);
}

static void cancel(struct async_call *call)
{
	call->function->cancelled_count += !call->is_older;
	call_free(call);
}

static struct async_call *take_suspended(struct async_timer *timer, struct future_key key)
{
	struct call_map_entry *entry = call_map_find(&timer->suspended, key);
	struct async_call *call = entry ? entry->value : NULL;
	if (entry)
		call_map_remove(&timer->suspended, entry);
	return call;
}

/* A panic unwinds past the step that would have left the body. */
static void abandon_visit(struct poller *poller)
{
	struct async_call *call = poller->visits.items[--poller->visits.count].call;
	call->function->panicked_count++;
	call_free(call);
}

/* One firing. */
struct step {
	struct timed_function *function;
	const struct value *values;
	struct moment now;
	struct watched_task *task;
	struct poller *poller;
	struct future_key key;
	uint64_t state;
	uint64_t frame;
};

static struct async_call *begin_call(const struct step *step)
{
	struct async_call *call = NEW(struct async_call);
	*call = (struct async_call){ .function = step->function,
				     .started = step->now.time,
				     .pid = (pid_t)step->values[IN_PID].integer,
				     .tid = (pid_t)step->values[IN_TID].integer };
	snprintf(call->thread_name, sizeof(call->thread_name), "%s", step->values[IN_THREAD_NAME].bytes);
	if (step->task)
		task_take_call(step->task, call);
	return call;
}

static struct async_call *resume_call(struct async_timer *timer, const struct step *step)
{
	struct async_call *call = take_suspended(timer, step->key);
	if (call && call->function != step->function)
		cancel(TAKE(call));
	if (!call) {
		call = begin_call(step);
		call->is_older = true;
		*(timer->flags->common.is_attached ? &call->function->older_count : &call->function->unpaired_count) +=
			1;
	} else if (step->task) {
		task_take_call(step->task, call);
	}
	return call;
}

static void enter(const struct step *step, struct async_call *call)
{
	VEC_PUSH(&step->poller->visits, { .call = call,
					  .frame = step->frame,
					  .task = step->values[IN_TASK].integer,
					  .entered = step->now,
					  .is_early = !step->task });
}

/* The step's own, if it has one. Bodies that are inlined into one function share its frame. */
static struct visit *find_visit(const struct step *step)
{
	struct poller *poller = step->poller;
	while (poller->visits.count && VEC_LAST(&poller->visits)->frame < step->frame)
		abandon_visit(poller);
	for (size_t i = poller->visits.count; i-- && poller->visits.items[i].frame == step->frame;) {
		if (poller->visits.items[i].call->function == step->function)
			return &poller->visits.items[i];
	}
	return NULL;
}

static struct async_call *remove_visit(const struct step *step, struct visit *visit)
{
	struct async_call *call = visit->call;
	if (!visit->task)
		task_take_call(NULL, call);
	if (visit->entered.paused && step->now.paused > visit->entered.paused)
		call->paused_ns += step->now.paused - visit->entered.paused;
	memmove(visit, visit + 1, (VEC_LAST(&step->poller->visits) - visit) * sizeof(*visit));
	step->poller->visits.count--;
	return call;
}

static void leave(struct async_timer *timer, const struct step *step, struct visit *visit)
{
	struct async_call *call = remove_visit(step, visit), *earlier = take_suspended(timer, step->key);
	if (earlier)
		cancel(earlier);
	if (step->state >= FUTURE_SUSPENDED) {
		call_map_insert(&timer->suspended, step->key, NULL)->value = call;
		call->has_been_suspended = true;
		if (step->task && !call->first_chain)
			VEC_PUSH(&step->poller->newcomers, step->key);
		return;
	}
	if (step->state == FUTURE_PANICKED)
		call->function->panicked_count++;
	else if (!call->is_older)
		report_call(timer, call, step->now.time, false);
	call_free(call);
}

static void take_step(struct async_timer *timer, const struct probe *probe, const struct value *values,
		      struct moment now)
{
	const struct value *arguments = values + MOMENT_VALUES;
	const enum async_step kind = arguments[STEP_KIND].integer;
	const struct step step = {
		.function = function_of(timer, probe),
		.values = values,
		.now = now,
		.task = task_at_step(timer, values, now),
		.poller = &poller_map_insert(&timer->pollers, now.thread, NULL)->value,
		.key = { .process = values[IN_PROCESS].integer, .address = arguments[STEP_ADDRESS].integer },
		.state = arguments[STEP_STATE].integer,
		.frame = arguments[STEP_FRAME].integer,
	};
	if (step.task && kind >= STEP_LEAVE && step.state >= FUTURE_SUSPENDED)
		step.task->has_suspended = true;
	struct visit *visit = find_visit(&step);
	if (kind == STEP_DISPATCH) {
		if (visit) {
			step.function->panicked_count++;
			call_free(remove_visit(&step, visit));
		}
		if (step.state == FUTURE_UNRESUMED || step.state >= FUTURE_SUSPENDED)
			enter(&step, step.state ? resume_call(timer, &step) : begin_call(&step));
		return;
	}
	if (!visit && kind != STEP_LEAVE) {
		enter(&step, begin_call(&step));
		visit = VEC_LAST(&step.poller->visits);
	}
	if (visit && kind != STEP_START)
		leave(timer, &step, visit);
}

static size_t calls_in_chain(struct async_timer *timer, uint64_t chain)
{
	bool is_new;
	size_t *count = &count_map_insert(&timer->calls_in_chains, chain, &is_new)->value;
	AUTO(table_deinit) struct table names = { 0 };
	for (size_t i = 0; is_new && i < timer->functions.entries.count; i++) {
		const struct timed_function *function = timer->functions.entries.items[i].pointer;
		if (!table_get(&names, function->frame_name))
			*count += chain_count_calls(timer->namer.chains, chain, function->frame_name);
		table_put(&names, function->frame_name, timer);
	}
	return *count;
}

/* A call that the chain shows must have been seen to begin, unless that was before tracing. */
void async_timer_check_chain(struct async_timer *timer, uint64_t chain, size_t open_count, uint64_t poll_count)
{
	if (calls_in_chain(timer, chain) > open_count && !timer->flags->common.is_attached)
		timer->unseen_count += poll_count;
}

static void resume_task(struct async_timer *timer, struct watched_task *task, const struct value *values,
			struct moment now)
{
	cut_poll_short(timer, task, now.time);
	task->chain = values[POLL_CHAIN].integer;
	if (latency_explains(timer->flags))
		task_add_waiting(task, task->chain, values[POLL_QUEUED].integer, now.time);
	now.time = MAX(now.time, task->until.time);
	task->until = now;
}

static void start_poll(struct async_timer *timer, const struct value *values, struct moment now)
{
	const uint64_t id = values[POLL_TASK].integer;
	struct watched_task *task = find_task(timer, id);
	if (task)
		resume_task(timer, task, values, now);
	VEC_FOR (visit, &poller_map_insert(&timer->pollers, now.thread, NULL)->value.visits) {
		if (visit->task || !visit->is_early)
			continue;
		task = task ?: add_task(timer, id, values[POLL_KIND].integer, visit->entered);
		task_take_call(task, visit->call);
		visit->task = id;
	}
}

static void end_poll(struct async_timer *timer, const struct value *values, struct moment now)
{
	const uint64_t id = values[POLL_TASK].integer, chain = values[POLL_CHAIN].integer;
	struct poller *poller = &poller_map_insert(&timer->pollers, now.thread, NULL)->value;
	/* One that outlasts the poll was not in the task, but ran it. */
	VEC_FOR (visit, &poller->visits) {
		if (visit->is_early && visit->task == id) {
			task_take_call(NULL, visit->call);
			visit->task = 0;
			visit->is_early = false;
		}
	}
	while (poller->visits.count && VEC_LAST(&poller->visits)->task == id)
		abandon_visit(poller);
	VEC_FOR (key, &poller->newcomers) {
		const struct call_map_entry *entry = call_map_find(&timer->suspended, *key);
		if (entry && entry->value->task && entry->value->task->id == id)
			entry->value->first_chain = chain;
	}
	poller->newcomers.count = 0;
	struct watched_task *task = find_task(timer, id);
	if (!task || task->until.thread != now.thread)
		return;
	add_polling(timer, task, now);
	task->until.thread = 0;
	task->chain = chain;
	if (timer->listener->recorder && !count_map_find(&timer->calls_in_chains, chain))
		task_namer_learn(&timer->namer, chain);
	async_timer_check_chain(timer, chain, task->call_count, 1);
	if (!task->has_suspended)
		forget_task(timer, task);
}

bool async_timer_take(struct async_timer *timer, const struct probe *probe, const char *format,
		      const struct value *values)
{
	if (text_starts_with(format, "complete ")) {
		struct watched_task *task = find_task(timer, values[0].integer);
		if (task)
			forget_task(timer, task);
		return true;
	}
	if (!text_starts_with(format, "step ") && !text_starts_with(format, "poll"))
		return false;
	const struct moment now = { .thread = values[0].integer,
				    .time = values[1].integer,
				    .paused = values[2].integer,
				    .wait_count = values[3].integer };
	if (text_starts_with(format, "step "))
		take_step(timer, probe, values, now);
	else if (text_starts_with(format, "polling "))
		start_poll(timer, values, now);
	else
		end_poll(timer, values, now);
	return true;
}

void async_timer_add_bounds(struct async_timer *timer)
{
	MAP_FOR (entry, &timer->tasks) {
		if (entry->value->until.thread)
			latency_add_bound(timer->listener, entry->value->until.thread, entry->value->until.time);
	}
}

static struct error *extend_tasks(struct async_timer *timer, uint64_t end)
{
	AUTO_VEC struct live_tasks live = { 0 };
	if (timer->provider)
		TRY(async_live_tasks(timer->provider, &live));
	VEC_FOR (found, &live) {
		struct watched_task *task = find_task(timer, found->id);
		if (found->is_older && timer->flags->common.is_attached && timer->functions.entries.count)
			older_calls_add(&timer->older, timer->namer.chains, &timer->functions, found, task);
		if (task && !task->until.thread)
			task_add_waiting(task, task->chain, found->queued_ns, end);
		else if (task)
			cut_poll_short(timer, task, end);
	}
	return NULL;
}

static void add_in_progress(struct async_timer *timer, const struct async_call *call, uint64_t end)
{
	if (call->is_older)
		return;
	call->function->in_progress_count++;
	report_call(timer, call, end, true);
}

/* Its task is alive, so only the chain can tell. That hides what a hand-written future holds. */
static void judge_suspended(struct async_timer *timer, struct table *open_counts, const struct async_call *call,
			    uint64_t end)
{
	struct chains *chains = timer->namer.chains;
	const char *name = call->function->frame_name;
	const void *const key[] = { call->task, call->function };
	const size_t shown = chain_count_calls(chains, call->task->chain, name);
	if (shown >= table_find(open_counts, key, sizeof(key))->number)
		add_in_progress(timer, call, end);
	else if (!shown && chain_count_calls(chains, call->first_chain, name))
		call->function->cancelled_count++;
	else
		call->function->unsure_count++;
}

static void judge_leftovers(struct async_timer *timer, uint64_t end)
{
	AUTO(table_deinit) struct table open_counts = { 0 };
	MAP_FOR (entry, &timer->suspended) {
		const void *const key[] = { entry->value->task, entry->value->function };
		table_insert(&open_counts, key, sizeof(key), NULL)->number++;
	}
	MAP_FOR (entry, &timer->suspended) {
		const struct async_call *call = entry->value;
		if (call->is_older)
			continue;
		if (call->task)
			judge_suspended(timer, &open_counts, call, end);
		else
			*(call->has_lost_its_task ? &call->function->cancelled_count : &call->function->unsure_count) +=
				1;
	}
	MAP_FOR (entry, &timer->pollers) {
		VEC_FOR (visit, &entry->value.visits)
			add_in_progress(timer, visit->call, end);
	}
}

struct error *async_timer_finish(struct async_timer *timer)
{
	const uint64_t end = session_end_time(timer->listener->session);
	struct error *error = extend_tasks(timer, end);
	judge_leftovers(timer, end);
	return error;
}

void async_timer_print(const struct async_timer *timer)
{
	latency_print_async_totals(timer->listener, &timer->functions, timer->unseen_count);
}

void async_timer_print_older(const struct async_timer *timer, size_t top)
{
	older_calls_print(&timer->older, timer->listener, timer->provider, top);
}

void async_timer_free(struct async_timer *timer)
{
	if (!timer)
		return;
	MAP_FOR (entry, &timer->tasks)
		task_free(entry->value);
	MAP_FOR (entry, &timer->suspended)
		free(entry->value);
	MAP_FOR (entry, &timer->pollers) {
		VEC_FOR (visit, &entry->value.visits)
			free(visit->call);
		vec_deinit(&entry->value.visits);
		vec_deinit(&entry->value.newcomers);
	}
	TABLE_FOR (entry, &timer->functions)
		free(entry->pointer);
	table_deinit(&timer->functions);
	older_calls_deinit(&timer->older);
	task_namer_deinit(&timer->namer);
	call_map_deinit(&timer->suspended);
	task_map_deinit(&timer->tasks);
	poller_map_deinit(&timer->pollers);
	count_map_deinit(&timer->calls_in_chains);
	free(timer);
}
