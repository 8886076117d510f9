/* The locks that threads have waited for, and the time by stack. */
#pragma once

#include "command/tool/locks/kinds.h"
#include "trace/output/names.h"

/* A sleep, as the system call and tools/locks.d describe it. */
struct futex_wait {
	pid_t pid;
	uint64_t word;
	struct address_name word_name;
	uint64_t hint; /* The script's self->lock, or 0. */
	struct address_name hint_name;
	unsigned op;	/* With FUTEX_PRIVATE_FLAG. */
	uint32_t value; /* Only its futex_value_shape(). */
	const struct named_stack *stack;
};

/* The same as the script's shape[]. */
uint32_t futex_value_shape(uint32_t value);

struct amount {
	int64_t ns;
	int64_t waits;
};

/* All idle waits of one kind count as one lock, which has no process. */
struct lock {
	enum wait_kind kind;
	pid_t pid;
	uint64_t address; /* 0 if it is not known. */
	const char *name;
};

/* What the waits that are added up have in common. */
struct wait_key {
	const struct lock *lock;
	const struct named_stack *waiter;
	const struct named_stack *releaser; /* NULL if no thread woke it. */
	const char *thread;		    /* From tally_thread(). */
};

struct lock_tally {
	struct kinds kinds;
	pid_t target; /* The locks of other processes have the pid in their names. */
	struct arena arena;
	struct table locks;
	struct table threads;
	struct table amounts; /* From a struct wait_key to a struct amount. */
};

void tally_deinit(struct lock_tally *tally);

/* Both last as long as the tally, and are the same object each time. */
const struct lock *tally_lock(struct lock_tally *tally, const struct futex_wait *wait);
const char *tally_thread(struct lock_tally *tally, const char *name);
/* The mutex to which parking_lot's condition variable handed this wait over, or NULL. */
const struct lock *tally_requeued_lock(struct lock_tally *tally, const struct futex_wait *wait);

void tally_add(struct lock_tally *tally, struct wait_key key, struct amount amount);

static inline bool lock_is_idle(const struct lock *lock)
{
	return lock->kind >= WAIT_FIRST_IDLE;
}
