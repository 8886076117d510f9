#include "command/tool/locks/tally.h"

#include <linux/futex.h>

#include "abi/sample.h"
#include "base/text.h"

enum { LARGE_VALUE = 4 };

uint32_t futex_value_shape(uint32_t value)
{
	return value >> PID_BITS == FUTEX_WAITERS >> PID_BITS ? FUTEX_WAITERS : MIN(value, LARGE_VALUE);
}

void tally_deinit(struct lock_tally *tally)
{
	kinds_deinit(&tally->kinds);
	table_deinit(&tally->locks);
	table_deinit(&tally->threads);
	table_deinit(&tally->amounts);
	arena_deinit(&tally->arena);
}

static const struct lock *intern(struct lock_tally *tally, enum wait_kind kind, pid_t pid, uint64_t address,
				 struct address_name name)
{
	AUTO_BUF struct buf text = { 0 };
	if (address)
		address_name_text(&text, &name);
	else
		buf_puts(&text, kind >= WAIT_FIRST_IDLE ? "(idle)" : "(address unknown)");
	if (pid && pid != tally->target)
		buf_printf(&text, " in pid %d", pid);
	/* The name is part of the key, since an exec can put another lock at the same address. */
	size_t length = text.size;
	buf_add(&text, (uint64_t[]){ kind, address }, 2 * sizeof(uint64_t));
	struct table_entry *entry = table_insert(&tally->locks, text.data, text.size, NULL);
	if (!entry->pointer) {
		struct lock lock = { .kind = kind,
				     .pid = pid,
				     .address = address,
				     .name = arena_strndup(&tally->arena, text.data, length) };
		entry->pointer = arena_copy(&tally->arena, &lock, sizeof(lock));
	}
	return entry->pointer;
}

/* The lock whose futex is `offset` bytes into it. */
static const struct lock *lock_around(struct lock_tally *tally, enum wait_kind kind, const struct futex_wait *wait,
				      unsigned offset)
{
	struct address_name name = wait->word_name;
	if (name.offset < offset)
		name = (struct address_name){ .offset = wait->word };
	name.offset -= offset;
	return intern(tally, kind, wait->pid, wait->word - offset, name);
}

static const struct lock *hinted_lock(struct lock_tally *tally, enum wait_kind kind, const struct futex_wait *wait)
{
	return intern(tally, kind, wait->pid, wait->hint, wait->hint_name);
}

static const struct lock *idle_lock(struct lock_tally *tally, enum wait_kind kind)
{
	return intern(tally, kind == WAIT_PARKING_CONDITION ? WAIT_CONDITION : kind, 0, 0, (struct address_name){ 0 });
}

static unsigned command_of(const struct futex_wait *wait)
{
	return wait->op & FUTEX_CMD_MASK;
}

static const struct lock *pthread_mutex(struct lock_tally *tally, const struct futex_wait *wait)
{
	/* No mutex is waited for while it is 0. The kernel has refused a priority-inheriting one as a deadlock. */
	if (!wait->value && command_of(wait) != FUTEX_LOCK_PI && command_of(wait) != FUTEX_LOCK_PI2)
		return hinted_lock(tally, WAIT_MUTEX, wait);
	/* glibc's futex is the first word, and musl's the second. */
	return lock_around(tally, WAIT_MUTEX, wait, wait->word % 8);
}

/* musl has one futex, and glibc three: __readers, __wrphase_futex and __writers_futex. */
static unsigned rwlock_futex_offset(const struct futex_wait *wait)
{
	if (command_of(wait) == FUTEX_WAIT)
		return 0;
	return wait->word % 8 ? 12 : wait->value < LARGE_VALUE ? 8 : 0;
}

/* glibc's condition variable takes the mutex again through functions that have no names. musl's are known. */
static bool retakes_mutex(const struct futex_wait *wait)
{
	unsigned command = command_of(wait);
	bool is_robust = wait->value == FUTEX_WAITERS && !(wait->op & FUTEX_PRIVATE_FLAG);
	return is_robust || command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2 ||
	       (command == FUTEX_WAIT && wait->value == 2);
}

const struct lock *tally_lock(struct lock_tally *tally, const struct futex_wait *wait)
{
	struct stack_kind found = kind_of_stack(&tally->kinds, wait->stack->stack);
	switch (found.kind) {
	case WAIT_UNKNOWN:
	case WAIT_LIBC_LOCK:
	case WAIT_RUST_MUTEX:
	case WAIT_RUST_READ:
		return lock_around(tally, found.kind, wait, 0);
	case WAIT_RUST_WRITE:
		/* Writers sleep on the second word. */
		return lock_around(tally, WAIT_RUST_READ, wait, 4);
	case WAIT_MUTEX:
		return pthread_mutex(tally, wait);
	case WAIT_RWLOCK:
		return lock_around(tally, WAIT_RWLOCK, wait, rwlock_futex_offset(wait));
	case WAIT_GLIBC_CONDITION:
		return retakes_mutex(wait) ? pthread_mutex(tally, wait) : idle_lock(tally, WAIT_CONDITION);
	case WAIT_PARKING_MUTEX:
	case WAIT_PARKING_RWLOCK:
	case WAIT_PARKING_TABLE:
		if (!found.has_argument)
			return intern(tally, found.kind, wait->pid, 0, (struct address_name){ 0 });
		return hinted_lock(tally, found.kind, wait);
	default:
		return idle_lock(tally, found.kind);
	}
}

const struct lock *tally_requeued_lock(struct lock_tally *tally, const struct futex_wait *wait)
{
	struct stack_kind waiter = kind_of_stack(&tally->kinds, wait->stack->stack);
	if (waiter.kind != WAIT_PARKING_CONDITION || !waiter.has_argument)
		return NULL;
	return hinted_lock(tally, WAIT_PARKING_MUTEX, wait);
}

const char *tally_thread(struct lock_tally *tally, const char *name)
{
	return table_insert(&tally->threads, name, strlen(name), NULL)->key;
}

void tally_add(struct lock_tally *tally, struct wait_key key, struct amount amount)
{
	struct table_entry *entry = table_insert(&tally->amounts, &key, sizeof(key), NULL);
	if (!entry->pointer)
		entry->pointer = ARENA_NEW(&tally->arena, struct amount);
	struct amount *sum = entry->pointer;
	sum->ns += amount.ns;
	sum->waits += amount.waits;
}
