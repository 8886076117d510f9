/*
 * What uprobes hide from a walk, whoever placed them. A uretprobe replaces a return address with that of a trampoline,
 * and a probed instruction is stepped in a copy. Both are in one page, and the kernel keeps the real addresses in the
 * task. Shared with BPF code.
 */
#pragma once

#include "abi/rule.h"

/* The kernel's MAX_URETPROBE_DEPTH. */
enum { MAX_HIDDEN_RETURNS = 64 };

#ifdef UNWIND_X86_64
/* From Linux 6.11 the trampoline pushes three registers, and makes a system call. */
enum { UPROBE_CALL_PUSHES = 8, TRAMPOLINE_UP_TO_TRAP = 13, TRAMPOLINE_PUSHES = 24, LONGEST_STEP = 15 };
#else
enum { UPROBE_CALL_PUSHES = 0, TRAMPOLINE_UP_TO_TRAP = 0, TRAMPOLINE_PUSHES = 0, LONGEST_STEP = 4 };
#endif

struct hidden_return {
	uint64_t sp; /* The caller's. */
	uint64_t address;
};

struct uprobe_state {
	uint64_t page;	    /* It starts with the trampoline. If it is 0, the rest means nothing. */
	uint64_t step_copy; /* Or 0, if no instruction is being stepped. */
	uint64_t step_address;
	uint64_t count;
	struct hidden_return returns[MAX_HIDDEN_RETURNS]; /* Newest first. */
};

/*
 * The caller's sp, at this offset in the trampoline. Those that push are at 0, 1 and 2. But an older trampoline traps
 * at 1, and for a while the system call takes the pushes off: then sp is aligned, as it is at a call.
 */
UNWIND_INLINE uint64_t sp_before_trampoline(uint64_t offset, uint64_t sp)
{
	if (!TRAMPOLINE_PUSHES || ((offset == 1 || offset == TRAMPOLINE_UP_TO_TRAP) && sp % 16 == 0))
		return sp;
	return sp + (offset <= 2 ? 8 * offset : TRAMPOLINE_PUSHES);
}

/* Returns whether it moved the cursor. */
UNWIND_INLINE bool undo_uprobe(struct unwind_cursor *cursor, const struct uprobe_state *state)
{
	uint64_t *value = cursor->registers.value, pc = value[UNWIND_PC];
	if (!state->page)
		return false;
	if (state->step_copy && pc - state->step_copy <= LONGEST_STEP) {
		value[UNWIND_PC] = state->step_address + (pc - state->step_copy);
		return true;
	}
	if (pc - state->page > TRAMPOLINE_UP_TO_TRAP || cursor->sp_is_guess)
		return false;
	/* By the stack pointer, since a longjmp() leaves entries behind. */
	uint64_t sp = sp_before_trampoline(pc - state->page, value[UNWIND_SP]);
	for (uint64_t i = 0; i < state->count; i++) {
		/* The verifier must see the constant bound, which clang would merge with the other. */
		__asm__ volatile("" : "+r"(i));
		if (i >= MAX_HIDDEN_RETURNS)
			break;
		const struct hidden_return *hidden = &state->returns[i];
		if (hidden->sp == sp) {
			value[UNWIND_PC] = hidden->address;
			value[UNWIND_SP] = hidden->sp;
			cursor->is_interrupted = false;
			return true;
		}
	}
	return false;
}
