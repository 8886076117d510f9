/* `dowse locks`: takes what tools/locks.d sends, and adds the waits that began before it or outlast it. */
#include <linux/futex.h>

#include "base/clock.h"
#include "base/embedded.h"
#include "base/text.h"
#include "command/tool/invocation.h"
#include "command/tool/locks/owners.h"
#include "command/tool/locks/report.h"
#include "record/recording.h"
#include "system/process/proc.h"

struct locks_flags {
	struct tool_flags common;
	bool idle;
};

/* The script's keys, and the arguments of its "Killed". All begin with those of a struct futex_wait. */
enum { KEY_PID, KEY_WORD, KEY_WORD_NAME, KEY_HINT, KEY_HINT_NAME, KEY_OP, KEY_VALUE, KEY_STACK, WAIT_KEYS };
enum { KEY_WAKER = WAIT_KEYS, KEY_HOLDER, KEY_THREAD };
enum { KEY_TID = WAIT_KEYS, KEY_TIMEOUT, KEY_NAME, KEY_INNER_TID, KEY_START, KEY_INTERRUPTED, KEY_HEAD, KEY_TAIL };

/* The key of @since, which has no padding. */
struct open_wait {
	const struct lock *lock;
	const struct named_stack *stack;
	uint64_t word;
	pid_t pid;
	pid_t tid;
	uint32_t op;
	uint32_t has_timeout;
};

/* What has become of a thread that was found waiting. */
struct early_wait {
	size_t index; /* In `found`. */
	uint64_t found_at;
	bool has_moved; /* The script has seen it, so it did not wait to the end. */
};

struct locks {
	struct listener listener;
	const struct invocation *invocation;
	struct notices *notices;
	struct lock_tally tally;
	struct survey survey;
	uint64_t began;
	bool was_refused;	    /* A look at the threads. */
	struct table open;	    /* From a struct open_wait to its start. */
	struct waiter_list found;   /* At the start. */
	struct table early;	    /* From their thread ids to a struct early_wait. */
	struct waiter_list waiting; /* At the end, or when they were killed. */
};

static struct locks *locks_of(struct listener *listener)
{
	return CONTAINER_OF(listener, struct locks, listener);
}

static struct futex_wait wait_of(const struct value *keys)
{
	return (struct futex_wait){
		.pid = (pid_t)keys[KEY_PID].integer,
		.word = keys[KEY_WORD].integer,
		.word_name = keys[KEY_WORD_NAME].name->parts,
		.hint = keys[KEY_HINT].integer,
		.hint_name = keys[KEY_HINT_NAME].name->parts,
		.op = keys[KEY_OP].integer,
		.value = keys[KEY_VALUE].integer,
		.stack = keys[KEY_STACK].stack,
	};
}

static const struct named_stack *unless_empty(const struct named_stack *stack)
{
	return stack->count ? stack : NULL;
}

static struct early_wait *early_wait_of(const struct locks *locks, pid_t tid)
{
	const struct table_entry *entry = table_find(&locks->early, &tid, sizeof(tid));
	return entry ? entry->pointer : NULL;
}

static bool keeps_threads_apart(const struct tool_flags *flags)
{
	return flags->thread_ids && !flags->no_threads;
}

/* For a wait that the script has not added up. */
static void count_wait(struct locks *locks, const struct waiter *waiter, const struct named_stack *releaser)
{
	AUTO_BUF struct buf thread = { 0 };
	if (keeps_threads_apart(locks->invocation->flags))
		buf_printf(&thread, "%s-%d/%d", waiter->name, waiter->pid, waiter->tid);
	tally_add(&locks->tally,
		  (struct wait_key){ .lock = waiter->lock,
				     .waiter = waiter->stack,
				     .releaser = releaser,
				     .thread = tally_thread(&locks->tally, buf_text(&thread)) },
		  (struct amount){ .ns = (int64_t)(waiter->until - waiter->since), .waits = 1 });
}

/* Each wait adds its start and then takes it away, so what is left is the start of one that has not ended. */
static void update_open_wait(struct locks *locks, const struct value *keys, int64_t change)
{
	struct futex_wait wait = wait_of(keys);
	struct open_wait open = { .lock = tally_lock(&locks->tally, &wait),
				  .stack = wait.stack,
				  .word = wait.word,
				  .pid = wait.pid,
				  .tid = (pid_t)keys[KEY_TID].integer,
				  .op = wait.op,
				  .has_timeout = keys[KEY_TIMEOUT].integer };
	struct table_entry *entry = table_insert(&locks->open, &open, sizeof(open), NULL);
	entry->number += change;
	if (!entry->number)
		table_remove(&locks->open, entry);
	struct early_wait *early = early_wait_of(locks, open.tid);
	if (early)
		early->has_moved = true;
}

static void on_update(struct listener *listener, const char *name, const struct value_list *values, int64_t change)
{
	struct locks *locks = locks_of(listener);
	const struct value *keys = values->items;
	if (text_equal(name, "since")) {
		update_open_wait(locks, keys, change);
		return;
	}
	struct futex_wait wait = wait_of(keys);
	const struct lock *lock = tally_lock(&locks->tally, &wait);
	bool is_held = lock->kind != WAIT_UNKNOWN && !lock_is_idle(lock);
	struct wait_key key = { .lock = lock,
				.waiter = wait.stack,
				.releaser = unless_empty(keys[is_held ? KEY_HOLDER : KEY_WAKER].stack),
				.thread = tally_thread(&locks->tally, keys[KEY_THREAD].bytes) };
	bool is_time = text_ends_with(name, "ns");
	struct amount amount = { .ns = is_time ? change : 0, .waits = is_time ? 0 : change };
	if (!text_starts_with(name, "notified")) {
		tally_add(&locks->tally, key, amount);
		return;
	}
	const struct lock *mutex = tally_requeued_lock(&locks->tally, &wait);
	if (!mutex)
		return;
	tally_add(&locks->tally, key, (struct amount){ .ns = -amount.ns });
	key.lock = mutex;
	tally_add(&locks->tally, key, amount);
}

static void list_traced_processes(const struct locks *locks, struct int_list *out)
{
	if (locks->invocation->flags->all) {
		list_processes(out);
		return;
	}
	if (locks->invocation->pid)
		VEC_PUSH(out, locks->tally.target);
	for (size_t i = 0; i < out->count; i++)
		list_children(out->items[i], out);
}

/* The probes are live by now, so the script hears of any thread that moves while it is being looked at. */
static void find_early_waits(struct locks *locks)
{
	AUTO_VEC struct int_list pids = { 0 };
	list_traced_processes(locks, &pids);
	struct error *failure = NULL;
	VEC_FOR (pid, &pids) {
		size_t first = locks->found.count;
		struct error *error = *pid == getpid() ? NULL : waiters_find(&locks->survey, *pid, &locks->found);
		if (failure)
			error_free(error); /* The first stands for all. */
		failure = failure ?: error;
		for (size_t i = first; i < locks->found.count; i++) {
			struct waiter *waiter = &locks->found.items[i];
			struct early_wait early = { .index = i, .found_at = waiter->since };
			waiter->since = locks->began;
			table_insert(&locks->early, &waiter->tid, sizeof(waiter->tid), NULL)->pointer =
				arena_copy(&locks->tally.arena, &early, sizeof(early));
		}
	}
	/* They may be killed before the end, and their memory goes with them. */
	failure = failure ?: owners_read(&locks->found);
	locks->was_refused = failure;
	notice_error(locks->notices, error_wrap(failure, "waits that began before tracing may be missing"));
}

static void begin(struct locks *locks, uint64_t time)
{
	struct session *session = locks->listener.session;
	locks->began = time;
	locks->tally.target = session_target(session);
	locks->tally.kinds.names = stack_store_symbolizer(stacks_store(session_stacks(session)));
	locks->survey = (struct survey){ .tally = &locks->tally, .names = locks->listener.page->names };
	sleepers_init(&locks->survey.sleepers, session_stacks(session));
	find_early_waits(locks);
}

static void end_early_wait(struct locks *locks, const struct value *values, uint64_t time)
{
	enum { TID, WAS_KILLED, WAKER };
	struct early_wait *early = early_wait_of(locks, (pid_t)values[TID].integer);
	if (!early)
		return;
	early->has_moved = true;
	/* Then what was found is a later wait, which the script has whole. */
	if (time < early->found_at)
		return;
	struct waiter waiter = locks->found.items[early->index];
	waiter.until = time;
	waiter.was_killed = values[WAS_KILLED].integer;
	count_wait(locks, &waiter, waiter.was_killed ? NULL : unless_empty(values[WAKER].stack));
	if (waiter.was_killed)
		VEC_PUSH(&locks->waiting, waiter);
	early->found_at = UINT64_MAX;
}

static void add_killed(struct locks *locks, const struct value *keys, uint64_t time)
{
	struct futex_wait wait = wait_of(keys);
	struct waiter *waiter = VEC_PUSH(&locks->waiting, { .pid = wait.pid,
							    .tid = (pid_t)keys[KEY_TID].integer,
							    .inner_tid = (pid_t)keys[KEY_INNER_TID].integer,
							    .lock = tally_lock(&locks->tally, &wait),
							    .stack = wait.stack,
							    .word = wait.word,
							    .has_timeout = keys[KEY_TIMEOUT].integer,
							    .was_killed = true,
							    .since = keys[KEY_START].integer,
							    .until = time,
							    .owner_read_at = keys[KEY_INTERRUPTED].integer });
	memcpy(waiter->name, keys[KEY_NAME].bytes, MIN(keys[KEY_NAME].size, sizeof(waiter->name) - 1));
	if (waiter->lock->kind == WAIT_MUTEX && wait.word - waiter->lock->address < 8)
		waiter->inner_owner =
			mutex_owner(wait.word, (uint64_t[]){ keys[KEY_HEAD].integer, keys[KEY_TAIL].integer });
}

static bool on_printf(struct listener *listener, const struct clause_record *record, const char *format,
		      const struct value_list *values)
{
	struct locks *locks = locks_of(listener);
	if (text_starts_with(format, "Tracing"))
		begin(locks, record->header->timestamp);
	else if (text_starts_with(format, "Killed"))
		add_killed(locks, values->items, record->header->timestamp);
	else
		end_early_wait(locks, values->items, record->header->timestamp);
	return true;
}

static void add_still_waiting(struct locks *locks, uint64_t end)
{
	size_t first = locks->waiting.count;
	TABLE_FOR (entry, &locks->early) {
		const struct early_wait *early = entry->pointer;
		if (!early->has_moved && early->found_at < end)
			VEC_PUSH(&locks->waiting, locks->found.items[early->index]);
	}
	TABLE_FOR (entry, &locks->open) {
		const struct open_wait *open = entry->key;
		/* A sum that a drop has left is no time of this trace. */
		if (entry->number < locks->began || entry->number > end)
			continue;
		waiter_identify(VEC_PUSH(&locks->waiting, { .pid = open->pid,
							    .tid = open->tid,
							    .lock = open->lock,
							    .stack = open->stack,
							    .word = open->word,
							    .is_shared = !(open->op & FUTEX_PRIVATE_FLAG),
							    .has_timeout = open->has_timeout,
							    .since = entry->number }));
	}
	for (size_t i = first; i < locks->waiting.count; i++) {
		locks->waiting.items[i].until = end;
		count_wait(locks, &locks->waiting.items[i], NULL);
	}
}

static void on_finish(struct listener *listener)
{
	struct locks *locks = locks_of(listener);
	const struct locks_flags *flags = (const struct locks_flags *)locks->invocation->flags;
	add_still_waiting(locks, session_end_time(listener->session));
	struct error *error = owners_read(&locks->waiting) ?: owners_link(&locks->survey, &locks->waiting);
	if ((error || locks->was_refused) && !listener->recorder)
		LISTENER_PRINT(listener, INCOMPLETE_MARK "%s\n", value_of_string("sleeping threads could not be read"));
	notice_error(locks->notices, error_wrap(error, "owners and deadlocks may be missing"));
	lock_report_write(&(struct lock_report){ .listener = listener,
						 .tally = &locks->tally,
						 .waiters = &locks->waiting,
						 .top = flags->common.top,
						 .shows_idle = flags->idle });
}

static void locks_deinit(struct locks *locks)
{
	sleepers_deinit(&locks->survey.sleepers);
	tally_deinit(&locks->tally);
	table_deinit(&locks->open);
	table_deinit(&locks->early);
	vec_deinit(&locks->found);
	vec_deinit(&locks->waiting);
}

static struct error *run(struct console *console, struct invocation *invocation, int *status)
{
	AUTO(locks_deinit)
	struct locks locks = {
		.listener = { .printf = on_printf, .update = on_update, .finish = on_finish, .draws_alone = true },
		.invocation = invocation,
		.notices = &console->notices
	};
	return invocation_trace(console, invocation, &locks.listener, status);
}

static struct error *choose(const struct tool_flags *flags, UNUSED struct arena *arena, struct tool_script *out)
{
	if (flags->all && flags->children)
		return error_usage("--all traces every process, so it takes no --children");
	const char *parking = flags->all ? "" : embedded_find(embedded_tools, "locks-parking.d")->data;
	*out = (struct tool_script){
		.name = "locks.d", .arguments = { parking, keeps_threads_apart(flags) ? D_THREAD_WITH_IDS : "\"\"" }
	};
	return NULL;
}

static const struct option_spec specs[] = {
	{ "idle", 'i', option_flag, offsetof(struct locks_flags, idle), NULL, "Show the stacks of idle waits too" },
	TOOL_SPEC("top", 'n', option_unsigned, top, "N",
		  "Print N locks and waiting threads [10], and N stacks of each lock [3]"),
	TOOL_SPEC("children", 'f', option_flag, children, NULL,
		  "Name parking_lot's locks in the program's children too"),
	ALL_SPEC,
	{ 0 },
};

const struct tool tool_locks = {
	.name = "locks",
	.summary = "Rank the locks of a program and its children by the time that threads waited, with the stacks that "
		   "waited and that released them. Show who still waits at the end, and any deadlock.",
	.stacks = "ns",
	.flags_size = sizeof(struct locks_flags),
	.specs = specs,
	.choose = choose,
	.run = run,
};
