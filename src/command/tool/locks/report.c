#include "command/tool/locks/report.h"

#include "base/text.h"
#include "stack/recorder.h"
#include "trace/output/editor.h"

enum { STACKS_OF_A_LOCK = 3, NS_PER_MICROSECOND = 1000 };

#define NUMBER value_of_integer
#define TEXT value_of_string
#define STACK value_of_stack

struct share {
	const struct named_stack *stack;
	const char *thread;
	struct amount amount;
};

struct share_list VEC_OF(struct share);

struct ranked_lock {
	const struct lock *lock;
	struct amount amount;
	size_t waiting;
	struct share_list waiters;
	struct share_list releasers;
};

struct ranking {
	VEC(struct ranked_lock) locks;
	struct table places; /* In `locks`, until they are sorted. */
};

enum section { SECTION_LOCKS, SECTION_UNKNOWN, SECTION_IDLE };

static enum section section_of(const struct lock *lock)
{
	return lock_is_idle(lock) ? SECTION_IDLE : lock->kind == WAIT_UNKNOWN ? SECTION_UNKNOWN : SECTION_LOCKS;
}

static struct value microseconds(int64_t ns)
{
	return NUMBER(ns / NS_PER_MICROSECOND);
}

/* Trims the stack as the options say, and returns whether they choose it. */
static bool edit(const struct lock_report *report, const struct named_stack **stack, const char *thread)
{
	if (!report->listener->editor || !*stack)
		return true;
	struct value values[] = { STACK(*stack), TEXT(thread) };
	bool is_kept = editor_edit_values(report->listener->editor,
					  &(struct value_list){ .items = values, .count = ARRAY_LEN(values) });
	*stack = values[0].stack;
	return is_kept;
}

static void ranking_deinit(struct ranking *ranking)
{
	VEC_FOR (ranked, &ranking->locks) {
		vec_deinit(&ranked->waiters);
		vec_deinit(&ranked->releasers);
	}
	vec_deinit(&ranking->locks);
	table_deinit(&ranking->places);
}

static struct ranked_lock *ranked_lock_of(struct ranking *ranking, const struct lock *lock)
{
	bool is_new;
	struct table_entry *entry = table_insert(&ranking->places, &lock, sizeof(lock), &is_new);
	if (is_new) {
		entry->number = ranking->locks.count;
		VEC_PUSH(&ranking->locks, { .lock = lock });
	}
	return &ranking->locks.items[entry->number];
}

static void add_amount(struct amount *sum, struct amount more)
{
	sum->ns += more.ns;
	sum->waits += more.waits;
}

static int compare_ranks(const void *left, const void *right)
{
	const struct ranked_lock *a = left, *b = right;
	return COMPARE(b->amount.ns, a->amount.ns) ?: strcmp(a->lock->name, b->lock->name);
}

static void rank(const struct lock_report *report, struct ranking *ranking)
{
	TABLE_FOR (entry, &report->tally->amounts) {
		struct wait_key key = *(const struct wait_key *)entry->key;
		struct amount amount = *(const struct amount *)entry->pointer;
		if (!edit(report, &key.waiter, key.thread))
			continue;
		edit(report, &key.releaser, "");
		struct ranked_lock *ranked = ranked_lock_of(ranking, key.lock);
		add_amount(&ranked->amount, amount);
		VEC_PUSH(&ranked->waiters, { .stack = key.waiter, .thread = key.thread, .amount = amount });
		VEC_PUSH(&ranked->releasers, { .stack = key.releaser, .thread = "", .amount = amount });
	}
	VEC_FOR (waiter, report->waiters) {
		const struct named_stack *stack = waiter->stack;
		if (edit(report, &stack, waiter->name))
			ranked_lock_of(ranking, waiter->lock)->waiting++;
	}
	if (ranking->locks.count)
		qsort(ranking->locks.items, ranking->locks.count, sizeof(struct ranked_lock), compare_ranks);
}

static int compare_places(const void *left, const void *right)
{
	const struct share *a = left, *b = right;
	return COMPARE((uintptr_t)a->stack, (uintptr_t)b->stack) ?: strcmp(a->thread, b->thread);
}

static int compare_times(const void *left, const void *right)
{
	const struct share *a = left, *b = right;
	return COMPARE(b->amount.ns, a->amount.ns);
}

/* Merges the equal ones, and puts the heaviest first. */
static void sort_shares(struct share_list *shares)
{
	if (!shares->count)
		return;
	qsort(shares->items, shares->count, sizeof(struct share), compare_places);
	struct share *last = shares->items;
	for (size_t i = 1; i < shares->count; i++) {
		if (compare_places(last, &shares->items[i]) == 0)
			add_amount(&last->amount, shares->items[i].amount);
		else
			*++last = shares->items[i];
	}
	shares->count = last + 1 - shares->items;
	qsort(shares->items, shares->count, sizeof(struct share), compare_times);
}

static void print_shares(const struct lock_report *report, struct share_list *shares, const char *role)
{
	struct listener *out = report->listener;
	sort_shares(shares);
	size_t shown = MIN(shares->count, report->top ?: STACKS_OF_A_LOCK);
	struct amount rest = { 0 };
	for (size_t i = 0; i < shares->count; i++) {
		const struct share *share = &shares->items[i];
		struct value time = microseconds(share->amount.ns), waits = NUMBER(share->amount.waits);
		if (i >= shown)
			add_amount(&rest, share->amount);
		else if (!share->stack)
			LISTENER_PRINT(out, "  %d us in %d waits that no thread was seen to end\n", time, waits);
		else if (*share->thread)
			LISTENER_PRINT(out, "  %d us in %d waits of %s at%-6k", time, waits, TEXT(share->thread),
				       STACK(share->stack));
		else
			LISTENER_PRINT(out, "  %d us in %d waits %s%-6k", time, waits, TEXT(role), STACK(share->stack));
	}
	if (shown < shares->count)
		LISTENER_PRINT(out, "  %d us in %d waits %s %d other stacks\n", microseconds(rest.ns),
			       NUMBER(rest.waits), TEXT(role), NUMBER(shares->count - shown));
}

static size_t shown_count(const struct lock_report *report, enum section section)
{
	return section == SECTION_IDLE ? SIZE_MAX : report->top ?: 10;
}

static void print_table(const struct lock_report *report, const struct ranking *ranking, enum section section)
{
	static const char *const titles[] = {
		[SECTION_LOCKS] = "Contended locks:",
		[SECTION_UNKNOWN] = "\nFutexes that may be locks or idle waits:",
		[SECTION_IDLE] = "\nIdle waits:",
	};
	struct listener *out = report->listener;
	size_t count = 0, shown = shown_count(report, section);
	struct amount rest = { 0 };
	VEC_FOR (ranked, &ranking->locks) {
		if (section_of(ranked->lock) != section)
			continue;
		if (!count)
			LISTENER_PRINT(out, "%s\n  WAITED(us)     WAITS WAITING  %s\n", TEXT(titles[section]),
				       TEXT(section == SECTION_IDLE ? "KIND" : "KIND                LOCK"));
		struct value time = microseconds(ranked->amount.ns), waits = NUMBER(ranked->amount.waits);
		struct value kind = TEXT(wait_kind_name(ranked->lock->kind));
		if (count++ >= shown)
			add_amount(&rest, ranked->amount);
		else if (section == SECTION_IDLE)
			LISTENER_PRINT(out, "%12d %9d %7d  %s\n", time, waits, NUMBER(ranked->waiting), kind);
		else
			LISTENER_PRINT(out, "%12d %9d %7d  %-18s  %s\n", time, waits, NUMBER(ranked->waiting), kind,
				       TEXT(ranked->lock->name));
	}
	if (count > shown)
		LISTENER_PRINT(out, "%12d %9d          in %d others\n", microseconds(rest.ns), NUMBER(rest.waits),
			       NUMBER(count - shown));
	if (!count && section == SECTION_LOCKS)
		LISTENER_PRINT(out, "%s\n", TEXT("No thread was seen to wait for a known kind of lock."));
}

static void print_stacks(const struct lock_report *report, struct ranking *ranking, enum section section)
{
	size_t left = shown_count(report, section);
	VEC_FOR (ranked, &ranking->locks) {
		if (section_of(ranked->lock) != section)
			continue;
		if (!left--)
			return;
		LISTENER_PRINT(report->listener, "\n%s %s: %d us in %d waits\n",
			       TEXT(wait_kind_name(ranked->lock->kind)), TEXT(ranked->lock->name),
			       microseconds(ranked->amount.ns), NUMBER(ranked->amount.waits));
		print_shares(report, &ranked->waiters, "at");
		print_shares(report, &ranked->releasers, section == SECTION_LOCKS ? "released by" : "woken by");
	}
}

static void print_waiter(const struct lock_report *report, const struct waiter *waiter)
{
	AUTO_BUF struct buf owner = { 0 };
	if (waiter->owner_state != OWNER_UNKNOWN)
		buf_printf(&owner, ", held by thread %d", waiter->owner);
	if (waiter->owner_state == OWNER_EXITED)
		buf_puts(&owner, ", which has exited");
	else if (waiter->owner_state == OWNER_ELSEWHERE)
		buf_puts(&owner, " of another process");
	else if (*waiter->owner_name)
		buf_printf(&owner, " (%s)", waiter->owner_name);
	const struct named_stack *stack = waiter->stack;
	edit(report, &stack, waiter->name);
	LISTENER_PRINT(report->listener, "  thread %d (%s) %s %s%d us for %s %s%s%-6k", NUMBER(waiter->tid),
		       TEXT(waiter->name), TEXT(waiter->was_killed ? "ended after waiting" : "has waited"),
		       TEXT(waiter->began_earlier ? "over " : ""), microseconds(waiter->until - waiter->since),
		       TEXT(wait_kind_name(waiter->lock->kind)), TEXT(waiter->lock->name), TEXT(buf_text(&owner)),
		       STACK(stack));
}

/* Returns whether there was one. No option hides them. */
static bool print_deadlocks(const struct lock_report *report)
{
	AUTO(table_deinit) struct table printed = { 0 };
	VEC_FOR (first, report->waiters) {
		bool is_new = false;
		if (first->deadlock)
			table_insert(&printed, &first->deadlock, sizeof(first->deadlock), &is_new);
		if (!is_new)
			continue;
		size_t count = 1;
		bool has_timeout = first->has_timeout;
		for (const struct waiter *at = first->next; at != first; at = at->next, count++)
			has_timeout |= at->has_timeout;
		LISTENER_PRINT(report->listener, "%sDeadlock of %d thread%s%s:\n",
			       TEXT(printed.entries.count > 1 ? "\n" : ""), NUMBER(count), TEXT(plural(count)),
			       TEXT(has_timeout ? ", until a wait times out" : ""));
		for (const struct waiter *at = first; count--; at = at->next)
			print_waiter(report, at);
	}
	return printed.entries.count;
}

static int compare_waiters(const void *left, const void *right)
{
	const struct waiter *a = *(const struct waiter *const *)left, *b = *(const struct waiter *const *)right;
	return COMPARE(section_of(a->lock), section_of(b->lock))
		       ?: COMPARE(b->until - b->since, a->until - a->since) ?: COMPARE(a->tid, b->tid);
}

static void print_owner(const struct lock_report *report, const struct waiter *waiter, struct table *printed)
{
	const struct named_stack *stack = waiter->owner_stack;
	bool is_new = false;
	if (stack && !waiter->next)
		table_insert(printed, &waiter->owner, sizeof(waiter->owner), &is_new);
	if (!is_new)
		return;
	edit(report, &stack, "");
	LISTENER_PRINT(report->listener, "  thread %d (%s), which holds it, is asleep at%-6k", NUMBER(waiter->owner),
		       TEXT(waiter->owner_name), STACK(stack));
}

static void print_waiting(const struct lock_report *report)
{
	AUTO_VEC VEC(const struct waiter *) chosen = { 0 };
	VEC_FOR (waiter, report->waiters) {
		const struct named_stack *stack = waiter->stack;
		if (!waiter->deadlock && (report->shows_idle || !lock_is_idle(waiter->lock)) &&
		    edit(report, &stack, waiter->name))
			VEC_PUSH(&chosen, waiter);
	}
	if (!chosen.count)
		return;
	qsort(chosen.items, chosen.count, sizeof(*chosen.items), compare_waiters);
	LISTENER_PRINT(report->listener, "\n%s\n", TEXT("Still waiting at the end:"));
	AUTO(table_deinit) struct table owners = { 0 };
	size_t shown = MIN(chosen.count, shown_count(report, SECTION_LOCKS));
	for (size_t i = 0; i < shown; i++) {
		print_waiter(report, chosen.items[i]);
		print_owner(report, chosen.items[i], &owners);
	}
	if (shown < chosen.count)
		LISTENER_PRINT(report->listener, "  and %d more threads\n", NUMBER(chosen.count - shown));
}

static void draw(const struct lock_report *report)
{
	struct recorder *recorder = report->listener->recorder;
	recorder_start(recorder, RECORDING_COUNTS, 0, "ns");
	TABLE_FOR (entry, &report->tally->amounts) {
		const struct wait_key *key = entry->key;
		const struct amount *amount = entry->pointer;
		if (amount->ns <= 0 || (lock_is_idle(key->lock) && !report->shows_idle))
			continue;
		AUTO_FREE char *label = xasprintf("%s %s", wait_kind_name(key->lock->kind), key->lock->name);
		struct event event = { .weight = amount->ns,
				       .count = MAX(amount->waits, 0),
				       .cpu = EVENT_NO_CPU,
				       .cut = key->waiter->stack->cut };
		event.stack = recorder_push_label(recorder, 0, label);
		if (*key->thread)
			event.stack = recorder_push_label(recorder, event.stack, key->thread);
		event.stack = recorder_push_stack(recorder, event.stack, key->waiter->stack);
		recorder_add_event(recorder, &event);
	}
}

void lock_report_write(const struct lock_report *report)
{
	bool has_deadlock = print_deadlocks(report);
	if (report->listener->recorder) {
		draw(report);
		return;
	}
	if (has_deadlock)
		LISTENER_PRINT(report->listener, "%s", TEXT("\n"));
	AUTO(ranking_deinit) struct ranking ranking = { 0 };
	rank(report, &ranking);
	for (enum section section = SECTION_LOCKS; section <= SECTION_IDLE; section++)
		print_table(report, &ranking, section);
	print_waiting(report);
	for (enum section section = SECTION_LOCKS; section <= (report->shows_idle ? SECTION_IDLE : SECTION_UNKNOWN);
	     section++)
		print_stacks(report, &ranking, section);
}
