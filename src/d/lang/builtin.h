/* The descriptor of one built-in name. The checker gets the table of them from its host. */
#pragma once

#include "d/lang/tree.h"

enum builtin_kind { BUILTIN_VARIABLE, BUILTIN_SUBROUTINE, BUILTIN_ACTION, BUILTIN_AGGREGATING };

enum action_kind {
	ACTION_NONE,
	ACTION_TRACE,
	ACTION_TRACEMEM,
	ACTION_PRINT,
	ACTION_PRINTF,
	ACTION_PRINTA,
	ACTION_PRINTARGV,
	ACTION_CLEAR,
	ACTION_TRUNC,
	ACTION_NORMALIZE,
	ACTION_DENORMALIZE,
	ACTION_EXIT,
	ACTION_SETOPT,
	ACTION_FTRUNCATE,
	ACTION_FREOPEN,
	ACTION_SYSTEM,
	ACTION_SPECULATE,
	ACTION_COMMIT,
	ACTION_DISCARD,
	ACTION_RAISE,
	ACTION_STOP,
};

enum builtin_flag {
	BUILTIN_DESTRUCTIVE = 1 << 0, /* Needs -w. */
	BUILTIN_RECORDS = 1 << 1,     /* Sends a record to the consumer. */
	BUILTIN_UNRESERVED = 1 << 2,  /* DTrace does not have it, so a program may declare the name. */
	BUILTIN_READS_USER = 1 << 3,  /* Reads the traced process's memory. */
};

struct checker;

/* A call whose arguments fit the signature, as a descriptor's `check` sees it. */
struct call {
	const struct builtin *builtin;
	struct span span;
	struct expr_list arguments;
	const struct type *type;	 /* Of the result. `check` may change it. */
	struct action *action;		 /* For an action's `check` to fill in. */
	struct aggregation *aggregation; /* For an aggregating function's, with `update`. */
	struct aggregation_update *update;
};

/*
 * A signature is parsed when the name is first used, so it may name kernel types at no cost to other scripts.
 *
 *	"pid_t"				a variable
 *	"uint64_t[uint32_t]"		a variable with a key
 *	"string(string, int, [int])"	a function whose last argument is optional
 *	"void(@, ...)"			@ is any type, left unconverted; ... is any number of those
 *
 * Arguments are converted as by assignment, but a pointer is also taken for a 64-bit integer, and an integer for a
 * `void *`. The opaque types are spelt _stack, _ustack, _symbol, _module, _usymbol, _umodule and _uaddr.
 */
struct builtin {
	const char *name;
	enum builtin_kind kind;
	const char *signature;
	/* Further checks, if any. Reports through check_error(), and returns false. */
	bool (*check)(struct checker *checker, struct call *call);
	unsigned flags;
	enum action_kind action;
	enum aggregation_kind aggregation;
	const struct lowering *lowering; /* The back end's. */
};

struct builtin_list VEC_OF(const struct builtin *);

/* For `check` callbacks. The tag is DTrace's, such as "D_PROTO_ARG". Always returns false. */
bool check_error(struct checker *checker, struct span span, const char *tag, const char *format, ...) PRINTF_LIKE(4, 5);
