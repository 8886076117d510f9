/* Which frames of a Rust program only carry control to its own code. Portable. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum frame_role {
	ROLE_OTHER,    /* Work that stays: a library's that is known, or anything that is not Rust. */
	ROLE_OWN,      /* The program's. */
	ROLE_SHIM,     /* call_once, catch_unwind, the poll of a Pin or a combinator. */
	ROLE_EXECUTOR, /* A scheduler or a server's layer, which has work of its own too. */
	ROLE_START,    /* std's start of a program or a thread. */

	/* These are plumbing only in the right company. */
	ROLE_C_ROOT,  /* _start or clone, and */
	ROLE_C_START, /* what follows, if it leads to ROLE_START. */
	ROLE_HARNESS, /* Its name could be C++. After ROLE_START it is an executor. */
	ROLE_GLUE,    /* Such as Option::map, when plumbing calls it. */
	ROLE_BARE,    /* An inlined call with too short a name to tell, when an executor calls it. */
};

/* Of a demangled function. */
enum frame_role frame_role(const char *name);

/*
 * Whether a demangled function is plumbing wherever it stands: start-up, a shim, or an executor's scheduler. Work that
 * a program asks of std or tokio, such as Mutex::lock, is not.
 */
bool is_runtime_frame(const char *name);

/*
 * Follows a stack from its root, starting zeroed. A run of plumbing vanishes if it leads to the program's own code.
 * Otherwise its innermost frame stays, to say what the runtime was doing, and so does the one that the program called.
 */
struct hiding {
	uint32_t base;	/* The place of the last frame before the run. */
	uint32_t entry; /* That of the run's frame that the program called, or else `base`. */
	uint8_t last;	/* The role of the latest frame that is shown. */
	bool is_rust;
};

/*
 * Returns whether the next frame is shown. A place is whatever number the caller knows a shown stack by. `*place` is
 * that of the stack so far, and moves back if frames at its end are to go. `own_place` is the one that the frame would
 * have if none went.
 */
bool hiding_step(struct hiding *hiding, enum frame_role role, uint32_t own_place, uint32_t *place);
