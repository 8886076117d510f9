/* The threads that were waiting when tracing began, or still are when it ends. */
#pragma once

#include "command/tool/locks/tally.h"
#include "sampler/sleepers.h"

enum owner_state { OWNER_UNKNOWN, OWNER_KNOWN, OWNER_EXITED, OWNER_ELSEWHERE };

struct waiter {
	pid_t pid;
	pid_t tid;
	pid_t inner_tid; /* In its own pid namespace, which is what a mutex holds. */
	char name[THREAD_NAME_SIZE];
	const struct lock *lock;
	const struct named_stack *stack;
	uint64_t word;
	bool is_shared; /* Its futex may be between processes. */
	bool has_timeout;
	bool began_earlier; /* Than tracing, which is then its `since`. */
	bool was_killed;
	uint64_t since;
	uint64_t until;

	/* Of a pthread mutex. */
	pid_t inner_owner;
	uint64_t owner_read_at;
	enum owner_state owner_state;
	pid_t owner;
	char owner_name[THREAD_NAME_SIZE];
	const struct named_stack *owner_stack; /* NULL unless it was asleep. */
	struct waiter *next;		       /* The owner, if that was waiting too. */
	unsigned deadlock;		       /* The number of the cycle that it is in, or 0. */
};

struct waiter_list VEC_OF(struct waiter);

/* A futex call that a thread is asleep in. */
struct futex_call {
	uint64_t word;
	unsigned op;
	uint32_t value;
	bool has_timeout;
};

/* `out->word` is 0 if the thread is in no such call, or has gone. */
MUST_USE struct error *futex_call_read(pid_t pid, pid_t tid, struct futex_call *out);

/* What looking at threads needs. */
struct survey {
	struct lock_tally *tally;
	struct names *names;
	struct sleepers sleepers;
};

/* Adds the threads of the process that are asleep on a futex. Their `since` is when they were found. */
MUST_USE struct error *waiters_find(struct survey *survey, pid_t pid, struct waiter_list *out);
/* Fills in `name` and `inner_tid`, if the thread is still there. */
void waiter_identify(struct waiter *waiter);
