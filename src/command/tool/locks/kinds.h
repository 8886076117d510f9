/* What a thread sleeps on a futex for, as its stack tells. */
#pragma once

#include "stack/store.h"

enum wait_kind {
	WAIT_UNKNOWN,

	WAIT_MUTEX,
	WAIT_RWLOCK,
	WAIT_LIBC_LOCK,
	WAIT_RUST_MUTEX,
	WAIT_RUST_READ,
	WAIT_RUST_WRITE,
	WAIT_PARKING_MUTEX,
	WAIT_PARKING_RWLOCK,
	WAIT_PARKING_TABLE,

	WAIT_FIRST_IDLE,
	WAIT_CONDITION = WAIT_FIRST_IDLE,
	WAIT_GLIBC_CONDITION, /* Or the mutex that it takes again. */
	WAIT_PARKING_CONDITION,
	WAIT_SEMAPHORE,
	WAIT_BARRIER,
	WAIT_JOIN,
	WAIT_PARKED,
	WAIT_FUTURE,
	WAIT_ONCE,
};

const char *wait_kind_name(enum wait_kind kind);

struct stack_kind {
	enum wait_kind kind;
	bool has_argument; /* For parking_lot: the function is not inlined, and its probe has seen the lock. */
};

struct kinds {
	struct symbolizer *names;   /* The trace's. */
	struct symbolizer *inlines; /* Reads DWARF, for the stacks that symbols do not explain. */
	struct table by_stack;
	struct table files;	/* Those that have been searched, each with how much of the C library it has. */
	struct table functions; /* By file and address. */
};

void kinds_deinit(struct kinds *kinds);
struct stack_kind kind_of_stack(struct kinds *kinds, const struct stack *stack);
