/* Reads what tools/latency.d prints and keeps, and tells the calls in progress from those that were abandoned. */
#include "command/tool/calls_goroutines.h"
#include "command/tool/latency.h"

/* The first members of call_t, and from CALL_FUNCTION on, what a record has after them. */
enum {
	CALL_STARTED,
	CALL_THREAD,
	CALL_PROCESS,
	CALL_PID,
	CALL_TID,
	CALL_SP,
	CALL_RETURNS_TO,
	CALL_ARGUMENTS,
	CALL_LABEL = CALL_ARGUMENTS + 4,
	CALL_FUNCTION,
	CALL_PAUSED_BEFORE = CALL_FUNCTION, /* In call_t. */
	CALL_ENDED,
	CALL_ENDING_THREAD,
	CALL_ENDING_TID,
	CALL_THREAD_NAME,
	CALL_WAITS,
	CALL_PAUSED,
	CALL_STACK,
};

/* The members of thread_t, and its key. */
enum {
	OWNER_SINCE,
	OWNER_SEEN,
	OWNER_SP,
	OWNER_WAITS,
	OWNER_LEFT,
	OWNER_IS_DEAD,
	OWNER_PAUSED,
	OWNER_USER,
	OWNER_KERNEL,
	OWNER_NAME,
	OWNER_KEY,
};

enum { SMALLEST_PAGE = 4096, STILL_BLOCKED = 1, TID_BITS = 22 };

/* A thread, or under --key a process. */
struct owner {
	uint64_t since;
	uint64_t seen;
	uint64_t sp;
	uint64_t wait_count;
	uint64_t left;
	uint64_t paused;
	bool is_dead;
	struct stack_pair stacks;
	const char *name;

	bool has_call;
	const struct stack *unmatched; /* The frames that no later call of it returns to. */
};

DEFINE_MAP(owner_map, uint64_t, struct owner, map_hash_bytes, map_equal_bytes);
DEFINE_MAP(wakings, uint64_t, uint64_t, map_hash_bytes, map_equal_bytes);

struct owners {
	struct owner_map by_id;
	struct arena arena;
};

static struct timed_call call_from_members(const struct value *values)
{
	struct timed_call call = {
		.period.from = values[CALL_STARTED].integer,
		.thread = values[CALL_THREAD].integer,
		.process = values[CALL_PROCESS].integer,
		.pid = (pid_t)values[CALL_PID].integer,
		.tid = (pid_t)values[CALL_TID].integer,
		.sp = values[CALL_SP].integer,
		.returns_to = values[CALL_RETURNS_TO].integer,
		.label = xstrdup(values[CALL_LABEL].type->kind == TYPE_STRING ? values[CALL_LABEL].bytes : "")
	};
	for (size_t i = 0; i < ARRAY_LEN(call.arguments); i++)
		call.arguments[i] = (int64_t)values[CALL_ARGUMENTS + i].integer;
	return call;
}

struct timed_call call_from_record(const struct value *values, bool *ends_in_its_thread)
{
	struct timed_call call = call_from_members(values);
	call.function = xstrdup(values[CALL_FUNCTION].bytes);
	call.period.to = values[CALL_ENDED].integer;
	call.ending_tid = (pid_t)values[CALL_ENDING_TID].integer;
	call.thread_name = xstrdup(values[CALL_THREAD_NAME].bytes);
	call.wait_count = values[CALL_WAITS].integer;
	call.paused_ns = values[CALL_PAUSED].integer;
	call.stacks.user = values[CALL_STACK].stack;
	*ends_in_its_thread = values[CALL_ENDING_THREAD].integer == call.thread;
	return call;
}

void call_deinit(struct timed_call *call)
{
	free(call->thread_name);
	free(call->function);
	free(call->label);
	vec_deinit(&call->pieces);
}

void call_list_deinit(struct call_list *calls)
{
	VEC_FOR (call, calls)
		call_deinit(call);
	vec_deinit(calls);
}

static void add_open_call(void *calls, const struct value_list *values)
{
	struct timed_call call = call_from_members(values->items);
	call.paused_before = values->items[CALL_PAUSED_BEFORE].integer;
	call.function = xstrdup(call.sp ? VEC_LAST(values)->bytes : "");
	VEC_PUSH((struct call_list *)calls, call);
}

struct error *latency_read_open_calls(struct listener *listener, struct call_list *out)
{
	return listener_read_array(listener, "calls", add_open_call, out);
}

struct error *latency_read_outer_calls(struct listener *listener, struct call_list *out)
{
	return listener_read_array(listener, "outer", add_open_call, out);
}

static void add_owner(void *context, const struct value_list *list)
{
	struct owners *owners = context;
	const struct value *values = list->items;
	owner_map_insert(&owners->by_id, values[OWNER_KEY].integer, NULL)->value = (struct owner){
		.since = values[OWNER_SINCE].integer,
		.seen = values[OWNER_SEEN].integer,
		.sp = values[OWNER_SP].integer,
		.wait_count = values[OWNER_WAITS].integer,
		.left = values[OWNER_LEFT].integer,
		.paused = values[OWNER_PAUSED].integer,
		.is_dead = values[OWNER_IS_DEAD].integer,
		.stacks = { .user = values[OWNER_USER].stack, .kernel = values[OWNER_KERNEL].stack },
		.name = arena_strdup(&owners->arena, values[OWNER_NAME].bytes),
		.unmatched = values[OWNER_USER].stack->stack,
	};
}

static void owners_deinit(struct owners *owners)
{
	owner_map_deinit(&owners->by_id);
	arena_deinit(&owners->arena);
}

static struct owner *owner_of(const struct owners *owners, uint64_t id)
{
	struct owner_map_entry *entry = owner_map_find(&owners->by_id, id);
	return entry ? &entry->value : NULL;
}

static void add_waking(void *wakings, const struct value_list *values)
{
	wakings_insert(wakings, values->items[1].integer, NULL)->value = values->items[0].integer;
}

/*
 * An exception or longjmp() leaves a call without a trace. One that is in progress lies above the thread's stack
 * pointer and its later calls, and has its return address in the stack, even after a tail call. A frame has its address
 * in its file, which agrees with that in memory in the place within the page. Calls must come latest first.
 */
static bool is_on_stack(struct owner *thread, const struct timed_call *call)
{
	if (call->period.from > thread->seen || call->sp < thread->sp)
		return false;
	bool is_left_by_tail_call = thread->has_call && call->sp == thread->sp;
	if (is_left_by_tail_call)
		return true;
	const struct stack *rest = thread->unmatched;
	while (rest->count && (rest->frame.place - call->returns_to) % SMALLEST_PAGE)
		rest = rest->caller;
	if (!rest->count && rest->cut != CUT_DEPTH)
		return false;
	thread->unmatched = rest->count ? rest->caller : rest;
	thread->sp = call->sp;
	return true;
}

/* Its time so far ends when it was last known to be in progress. */
static bool is_in_progress(struct owner *owner, uint64_t end, struct timed_call *call)
{
	if (!owner || call->period.from < owner->since || (call->sp && !is_on_stack(owner, call)))
		return false;
	bool lasts = !owner->is_dead && (owner->left || !call->sp);
	call->period.to = lasts ? MAX(end, owner->seen) : owner->seen;
	return call->period.to > call->period.from;
}

static int compare_latest_first(const void *a, const void *b)
{
	return COMPARE(((const struct timed_call *)b)->period.from, ((const struct timed_call *)a)->period.from);
}

static void add_ongoing_wait(struct leftovers *leftovers, uint64_t id, const struct owner *thread,
			     const struct wakings *wakings, uint64_t end)
{
	const struct wakings_entry *waking = wakings_find(wakings, id % (1 << TID_BITS));
	uint64_t woken = !waking ? 0 : waking->value == STILL_BLOCKED ? end : waking->value;
	VEC_PUSH(&leftovers->waits, { .thread = id,
				      .wait = { .number = thread->wait_count,
						.from = thread->left,
						.woken = woken,
						.to = end,
						.stacks = thread->stacks } });
}

struct error *latency_read_leftovers(struct listener *listener, struct leftovers *out)
{
	AUTO(call_list_deinit) struct call_list open = { 0 };
	AUTO(owners_deinit) struct owners threads = { 0 };
	AUTO(owners_deinit) struct owners processes = { 0 };
	AUTO(wakings_deinit) struct wakings wakings = { 0 };
	TRY(latency_read_open_calls(listener, &open));
	TRY(listener_read_array(listener, "threads", add_owner, &threads));
	TRY(listener_read_array(listener, "processes", add_owner, &processes));
	TRY(listener_read_array(listener, "woken", add_waking, &wakings));

	const uint64_t end = session_end_time(listener->session);
	MAP_FOR (entry, &threads.by_id) {
		if (entry->value.left && !entry->value.is_dead)
			add_ongoing_wait(out, entry->key, &entry->value, &wakings, MAX(end, entry->value.seen));
	}
	const bool has_goroutines = calls_find_goroutines(listener);
	VEC_SORT(&open, compare_latest_first);
	VEC_FOR (call, &open) {
		struct owner *thread = owner_of(&threads, call->thread);
		if (!is_in_progress(call->process ? owner_of(&processes, call->process) : thread, end, call)) {
			out->abandoned_count++;
			continue;
		}
		call->is_in_progress = true;
		call->thread_name = xstrdup(thread ? thread->name : "");
		if (thread && !call->process) {
			thread->has_call = true;
			call->wait_count = thread->wait_count;
			/* The thread's latest pausetime may be another goroutine's. */
			if (call->paused_before && thread->paused > call->paused_before && !has_goroutines)
				call->paused_ns = MIN(thread->paused - call->paused_before, call_ns(call));
			if (thread->seen >= call->period.from)
				call->stacks = thread->stacks;
		}
		VEC_PUSH(&out->in_progress, *call);
		*call = (struct timed_call){ 0 };
	}
	return NULL;
}

void leftovers_deinit(struct leftovers *leftovers)
{
	call_list_deinit(&leftovers->in_progress);
	vec_deinit(&leftovers->waits);
}
