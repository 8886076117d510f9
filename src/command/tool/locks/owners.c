/*
 * Owners are read one after another while the program runs, so a cycle among them need never have existed. It counts
 * only if each owner was already asleep when it was read as the owner, and slept on.
 */
#include "command/tool/locks/owners.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "system/process/proc.h"

pid_t mutex_owner(uint64_t word, const uint64_t bytes[2])
{
	enum { MUSL_TYPE_MASK = 15 };
	/* glibc's third word is the owner. musl's second is, unless its first says that it is a plain mutex. */
	uint32_t owner = word % 8 == 0		     ? (uint32_t)bytes[1]
			 : bytes[0] & MUSL_TYPE_MASK ? bytes[0] >> 32 & FUTEX_TID_MASK
						     : 0;
	return owner < PID_LIMIT ? (pid_t)owner : 0;
}

/* It is the same twice only if the thread has slept all the time between. 0 if it is not asleep. */
static uint64_t sleep_count(pid_t pid, pid_t tid)
{
	struct thread_status status;
	if (!thread_status_read(pid, tid, &status) || status.is_running)
		return 0;
	return status_number(tid, "voluntary_ctxt_switches", 10);
}

static bool has_readable_owner(const struct waiter *waiter)
{
	return !waiter->was_killed && waiter->lock->kind == WAIT_MUTEX && waiter->lock->address;
}

static struct error *read_owner(struct waiter *waiter)
{
	struct futex_call call;
	TRY(futex_call_read(waiter->pid, waiter->tid, &call));
	if (call.word != waiter->word)
		return NULL;
	uint64_t bytes[2];
	struct iovec ours = { .iov_base = bytes, .iov_len = sizeof(bytes) };
	struct iovec theirs = { .iov_base = (void *)waiter->lock->address, .iov_len = sizeof(bytes) };
	if (process_vm_readv(waiter->tid, &ours, 1, &theirs, 1, 0) != sizeof(bytes))
		return errno == EPERM ? error_errno(errno, "cannot read the mutex of thread %d", waiter->tid) : NULL;
	/* Only a wait that the kernel refused is on a word outside the mutex, and musl's such mutexes have type bits.
	 */
	bool is_outside = waiter->word - waiter->lock->address >= 8;
	bool is_musl = is_outside ? (uint32_t)bytes[0] < 256 : waiter->word % 8;
	waiter->inner_owner = mutex_owner(waiter->lock->address + (is_musl ? 4 : 0), bytes);
	waiter->owner_read_at = monotonic_ns();
	return NULL;
}

struct error *owners_read(struct waiter_list *waiters)
{
	AUTO_FREE uint64_t *sleeps = xcalloc(waiters->count + 1, sizeof(*sleeps));
	for (size_t i = 0; i < waiters->count; i++) {
		struct waiter *waiter = &waiters->items[i];
		if (has_readable_owner(waiter)) {
			waiter->inner_owner = 0;
			sleeps[i] = sleep_count(waiter->pid, waiter->tid);
		}
	}
	for (size_t i = 0; i < waiters->count; i++) {
		if (sleeps[i])
			TRY(read_owner(&waiters->items[i]));
	}
	for (size_t i = 0; i < waiters->count; i++) {
		struct waiter *waiter = &waiters->items[i];
		if (sleeps[i] && sleeps[i] != sleep_count(waiter->pid, waiter->tid))
			waiter->inner_owner = 0;
	}
	return NULL;
}

static int compare_waiters(const void *left, const void *right)
{
	const struct waiter *a = left, *b = right;
	return COMPARE(a->pid, b->pid) ?: COMPARE(a->inner_tid, b->inner_tid);
}

/* By the id that dowse knows it by, or 0. */
static pid_t find_owner(const struct waiter *waiter)
{
	if (waiter->inner_tid == waiter->tid)
		return waiter->inner_owner;
	AUTO_VEC struct int_list threads = { 0 };
	error_free(process_threads(waiter->pid, &threads)); /* If they have gone, the owner stays unknown. */
	VEC_FOR (tid, &threads) {
		if (innermost_tid(*tid) == waiter->inner_owner)
			return *tid;
	}
	return 0;
}

static struct waiter *find_waiting_owner(const struct waiter_list *waiters, const struct waiter *waiter)
{
	struct waiter key = { .pid = waiter->pid, .inner_tid = waiter->inner_owner };
	struct waiter *found = bsearch(&key, waiters->items, waiters->count, sizeof(key), compare_waiters);
	if (found || !waiter->is_shared || waiter->was_killed || waiter->inner_tid != waiter->tid)
		return found;
	key.pid = thread_process(waiter->inner_owner);
	return bsearch(&key, waiters->items, waiters->count, sizeof(key), compare_waiters);
}

static void describe_owner(const struct waiter_list *waiters, struct waiter *waiter)
{
	struct waiter *next = find_waiting_owner(waiters, waiter);
	/* What was read before tracing holds only if the owner has not run since. */
	if (waiter->was_killed && waiter->began_earlier && !(next && next->began_earlier))
		return;
	waiter->owner = next ? next->tid : find_owner(waiter);
	if (!waiter->owner)
		return;
	waiter->owner_state = OWNER_KNOWN;
	if (next) {
		memcpy(waiter->owner_name, next->name, sizeof(next->name));
		waiter->next = next->since <= waiter->owner_read_at ? next : NULL;
		return;
	}
	if (waiter->was_killed)
		return;
	pid_t process = thread_process(waiter->owner);
	struct thread_status status;
	if (!process || !thread_status_read(process, waiter->owner, &status) || status.is_exiting)
		waiter->owner_state = OWNER_EXITED;
	else if (process != waiter->pid)
		waiter->owner_state = OWNER_ELSEWHERE;
	else
		memcpy(waiter->owner_name, status.name, sizeof(status.name));
}

static struct error *take_owner_stack(struct survey *survey, struct waiter *waiter)
{
	uint64_t sleeps = sleep_count(waiter->pid, waiter->owner);
	if (!sleeps)
		return NULL;
	TRY(sleepers_look(&survey->sleepers, waiter->pid));
	const struct stack *stack = sleepers_stack(&survey->sleepers, waiter->owner);
	if (stack && sleeps == sleep_count(waiter->pid, waiter->owner))
		waiter->owner_stack = names_walked_stack(survey->names, stack);
	return NULL;
}

/* Each waiter has one `next` at most, so a walk that meets its own trail has found a cycle. */
static void number_cycles(struct waiter_list *waiters)
{
	AUTO_FREE size_t *trails = xcalloc(waiters->count + 1, sizeof(*trails));
	unsigned count = 0;
	for (size_t trail = 1; trail <= waiters->count; trail++) {
		struct waiter *at = &waiters->items[trail - 1];
		for (; at && !trails[at - waiters->items]; at = at->next)
			trails[at - waiters->items] = trail;
		if (!at || trails[at - waiters->items] != trail)
			continue;
		for (count++; !at->deadlock; at = at->next)
			at->deadlock = count;
	}
}

struct error *owners_link(struct survey *survey, struct waiter_list *waiters)
{
	if (!waiters->count)
		return NULL;
	qsort(waiters->items, waiters->count, sizeof(*waiters->items), compare_waiters);
	VEC_FOR (waiter, waiters) {
		if (waiter->inner_owner)
			describe_owner(waiters, waiter);
	}
	number_cycles(waiters);

	AUTO(table_deinit) struct table stacks = { 0 };
	VEC_FOR (waiter, waiters) {
		if (waiter->owner_state != OWNER_KNOWN || waiter->was_killed || waiter->deadlock)
			continue;
		bool is_new;
		struct table_entry *entry = table_insert(&stacks, &waiter->owner, sizeof(waiter->owner), &is_new);
		if (is_new) {
			TRY(take_owner_stack(survey, waiter));
			entry->pointer = (void *)waiter->owner_stack;
		}
		waiter->owner_stack = entry->pointer;
	}
	return NULL;
}
