/* The compact unwind rule, and the state that abi/unwind.h applies it to. Shared with BPF code. */
#pragma once

#include <stdbool.h>

#include "abi/registers.h"

enum rule_kind {
	RULE_UNKNOWN, /* The file says nothing here. User space reads the instructions to find out. */
	RULE_NONE,    /* Nor do the instructions tell. */
	RULE_COMPLEX, /* Only the full call frame information can say it. */
	RULE_OUTERMOST,
	RULE_CONTEXT_START, /* The same, for the trampoline that makecontext() has a coroutine return to. */
	RULE_SIGNAL,	    /* The trampoline that a signal handler returns to. */
	RULE_FRAME_POINTER,
	RULE_STACK_SWITCH, /* CFA = fp + cfa_offset, perhaps on another stack. If fp is null, the link is lost. */
	RULE_STACK_START,  /* Outermost for its callees, which it runs on a fresh stack. */
	RULE_STACK_LEFT,   /* The same, but they work for a caller that it keeps no link to. */
	RULE_CFA,	   /* CFA = register + cfa_offset */
	RULE_CFA_STORED,   /* CFA = *(register + cfa_offset) + 8 * extra */
	RULE_PLT,	   /* CFA = register + cfa_offset, and 8 more from byte `extra` of each 16-byte stub */
	RULE_CGO,	   /* CFA = sp before Go left the goroutine's stack to call C + cfa_offset */
};

enum rule_flags {
	RA_AT_CFA = 1 << 0, /* Without it, ra_offset is the number of the register that holds the return address. */
	FP_AT_CFA = 1 << 1,
	FP_AT_FP = 1 << 2,    /* With neither, the frame pointer is still the caller's. */
	RA_INJECTED = 1 << 3, /* The caller made no call: Go's signal handler faked one, to preempt it. */
	AFTER_CLONE = 1 << 4, /* If the system call's result is 0, this is a new thread, which has no caller. */
};

/* Where the caller's value of a kept register is. From SAVED_FIRST_SLOT on, in successive words of memory. */
enum { SAVED_UNKNOWN, SAVED_UNCHANGED, SAVED_FIRST_SLOT, SAVED_BITS = 4, SAVED_LIMIT = 1 << SAVED_BITS };

struct saved_registers_rule {
	uint64_t places : 40; /* SAVED_BITS for each KEPT_REGISTER(). */
	uint64_t is_from_fp : 1;
	int64_t offset : 23; /* Of the first slot, from the CFA or else the frame pointer. */
};

/* It has no padding, and unused fields are zero, so rules can be hashed and compared as bytes. */
struct unwind_rule {
	uint8_t kind;
	uint8_t cfa_register;
	uint8_t flags;
	uint8_t extra;
	int32_t cfa_offset;
	int32_t ra_offset;
	int32_t fp_offset;
	struct saved_registers_rule saved;
};

/* Whether only the instructions can tell. A function that switches stacks may be interrupted before it has, or after.
 */
UNWIND_INLINE bool rule_needs_deducing(const struct unwind_rule *rule, bool is_return)
{
	return rule->kind == RULE_UNKNOWN ||
	       ((rule->kind == RULE_STACK_START || rule->kind == RULE_STACK_LEFT) && !is_return);
}

/* No call comes before the return address of a trampoline, so its frame is named by that very address. */
UNWIND_INLINE bool rule_is_trampoline(const struct unwind_rule *rule)
{
	return rule->kind == RULE_SIGNAL || rule->kind == RULE_CONTEXT_START;
}

/* A frame pointer further than this above the stack pointer is taken for a number that only looks like one. */
#define MAX_FRAME_POINTER_DISTANCE (1 << 20)

struct unwind_cursor {
	struct unwind_registers registers;
	uint32_t is_interrupted; /* All registers are known, and pc is not a return address. Else only pc, sp and fp. */
	uint32_t sp_is_guess;
	uint64_t also_known; /* A bit for each other register that the walk has kept track of. */
};

/* The kernel enters a handler by setting one register after another, and a sample can come between pc and the last. */
UNWIND_INLINE bool may_be_entering_handler(const struct unwind_cursor *cursor)
{
	enum { LAST_SIGNAL = 64 };
	const uint64_t *value = cursor->registers.value;
#ifdef UNWIND_X86_64
	enum { NUMBER = 5, INFO = 4, CONTEXT = 1, CONTEXT_SIZE = 304 };
	return cursor->is_interrupted && value[INFO] == value[CONTEXT] + CONTEXT_SIZE &&
	       value[NUMBER] - 1 < LAST_SIGNAL;
#else
	enum { NUMBER = 0, SMALLEST_FRAME = 4688 };
	return cursor->is_interrupted && value[UNWIND_FP] >= value[UNWIND_SP] + SMALLEST_FRAME &&
	       value[NUMBER] - 1 < LAST_SIGNAL;
#endif
}
