/*
 * One step of a stack walk, compiled both for BPF and for the host.
 *
 * Call frame information can say anything, but compilers say few things: the canonical frame address (CFA), which is
 * the caller's stack pointer, is a register plus a constant, and the return address and the caller's frame pointer are
 * saved near it. A compact rule holds just that, so a walk need only carry pc, sp and fp. The other registers are known
 * in an interrupted frame (the leaf, or the one below a signal handler), which is where hand-written code needs them.
 * Any other frame that needs one gives STEP_COMPLEX, and the walk is redone: in the kernel with the rules' `saved`, and
 * failing that in user space, with the full information.
 *
 * Whoever includes this file defines struct unwind_memory and unwind_read().
 */
#pragma once

#include <stdbool.h>

#include "abi/cut.h"
#include "abi/rule.h"

struct unwind_memory;
UNWIND_INLINE bool unwind_read(struct unwind_memory *memory, uint64_t address, uint64_t *out);

enum unwind_step {
	STEP_CALLER,	/* The cursor has moved to the caller. */
	STEP_OUTERMOST, /* There is no caller. */
	STEP_COMPLEX,
	STEP_NO_MEMORY,
	STEP_NO_RULE,
	STEP_NO_LINK, /* The caller is on another stack, and nothing says where. */
};

/* For a step that ends the walk. */
UNWIND_INLINE enum stack_cut cut_of_step(enum unwind_step step)
{
	if (step == STEP_OUTERMOST)
		return CUT_NONE;
	return step == STEP_NO_MEMORY ? CUT_MEMORY : step == STEP_NO_LINK ? CUT_GO_STACK : CUT_NO_RULE;
}

UNWIND_INLINE bool cursor_register(const struct unwind_cursor *cursor, uint64_t number, uint64_t *out)
{
	uint64_t known = cursor->also_known | 1ULL << UNWIND_SP | 1ULL << UNWIND_FP;
	if (number >= UNWIND_REGISTERS || !(cursor->is_interrupted || known >> number & 1))
		return false;
	*out = cursor->registers.value[number];
	return true;
}

UNWIND_INLINE enum unwind_step cursor_return(struct unwind_cursor *cursor, uint64_t pc, uint64_t sp, uint64_t fp)
{
	uint64_t *value = cursor->registers.value;
	pc = plain_address(pc);
	if (pc == value[UNWIND_PC] && sp == value[UNWIND_SP])
		return STEP_NO_RULE;
	value[UNWIND_PC] = pc;
	value[UNWIND_SP] = sp;
	value[UNWIND_FP] = fp;
	cursor->is_interrupted = false;
	cursor->sp_is_guess = false;
	return STEP_CALLER;
}

/* Known by the code segment on x86-64, and on arm64 by the header of the floating-point registers. */
UNWIND_INLINE bool is_signal_frame(uint64_t frame, struct unwind_memory *memory)
{
#ifdef UNWIND_X86_64
	const uint64_t at = 144, mask = 0xffff, wanted = 0x33;
#else
	const uint64_t at = 280, mask = 0xffffffff, wanted = 0x46508001;
#endif
	uint64_t word;
	return unwind_read(memory, frame + SIGNAL_REGISTERS_AT + at, &word) && (word & mask) == wanted;
}

UNWIND_INLINE bool is_as_saved(const struct unwind_cursor *cursor, uint64_t number, uint64_t frame,
			       struct unwind_memory *memory)
{
	uint64_t saved;
	return unwind_read(memory, frame + SIGNAL_REGISTERS_AT + 8 * signal_register_slot(number), &saved) &&
	       saved == cursor->registers.value[number];
}

/* The signal frame, if the cursor is at a handler that the kernel has only begun to enter. Otherwise 0. */
UNWIND_INLINE uint64_t half_entered_signal_frame(const struct unwind_cursor *cursor, struct unwind_memory *memory)
{
	if (!may_be_entering_handler(cursor))
		return 0;
#ifdef UNWIND_X86_64
	enum { CONTEXT = 1, SET_LAST = UNWIND_SP };
	uint64_t frame = cursor->registers.value[CONTEXT], word;
	/* A copy of the stack has nothing below sp, so the stack is cut. */
	if (frame > UINT32_MAX && !unwind_read(memory, frame, &word))
		return frame;
#else
	enum { SET_LAST = UNWIND_RA };
	const uint64_t frame = cursor->registers.value[UNWIND_SP];
#endif
	const bool is_half_entered = is_signal_frame(frame, memory) && is_as_saved(cursor, SET_LAST, frame, memory) &&
				     !is_as_saved(cursor, UNWIND_PC, frame, memory);
	return is_half_entered ? frame : 0;
}

UNWIND_INLINE enum unwind_step step_signal(struct unwind_cursor *cursor, uint64_t frame, struct unwind_memory *memory)
{
	/* rt_sigreturn() restores sp before pc. */
	if (cursor->is_interrupted && !is_signal_frame(frame, memory))
		return STEP_NO_RULE;
	uint64_t saved = frame + SIGNAL_REGISTERS_AT;
	for (uint64_t number = 0; number < UNWIND_REGISTERS; number++)
		if (!unwind_read(memory, saved + 8 * signal_register_slot(number), &cursor->registers.value[number]))
			return STEP_NO_MEMORY;
	cursor->is_interrupted = true;
	cursor->sp_is_guess = false;
	return STEP_CALLER;
}

UNWIND_INLINE enum unwind_step step_frame_pointer(struct unwind_cursor *cursor, struct unwind_memory *memory)
{
	uint64_t fp = cursor->registers.value[UNWIND_FP], caller_fp, pc;
	if (fp % 8 || fp - cursor->registers.value[UNWIND_SP] > MAX_FRAME_POINTER_DISTANCE)
		return STEP_NO_RULE;
	if (!unwind_read(memory, fp, &caller_fp) || !unwind_read(memory, fp + 8, &pc))
		return STEP_NO_MEMORY;
	enum unwind_step step = cursor_return(cursor, pc, fp + 16, caller_fp);
#ifdef UNWIND_ARM64
	/* Here the frame record can be anywhere in its frame, so it does not tell where the frame ends. */
	cursor->sp_is_guess = true;
#endif
	return step;
}

UNWIND_INLINE enum unwind_step step_stack_switch(struct unwind_cursor *cursor, const struct unwind_rule *rule,
						 struct unwind_memory *memory)
{
	uint64_t *value = cursor->registers.value, fp = value[UNWIND_FP];
	if (!fp)
		return STEP_NO_LINK;
	value[UNWIND_SP] = fp;
	enum unwind_step step = step_frame_pointer(cursor, memory);
	value[UNWIND_SP] = fp + rule->cfa_offset;
	cursor->sp_is_guess = false;
	return step;
}

/* The registers that Go's rules use are all known again. */
UNWIND_INLINE enum unwind_step undo_injected_call(struct unwind_cursor *cursor, struct unwind_memory *memory)
{
	uint64_t *value = cursor->registers.value;
	cursor->is_interrupted = true;
	if (UNWIND_RA == UNWIND_PC)
		return STEP_CALLER;
	value[UNWIND_SP] += 16;
	return unwind_read(memory, value[UNWIND_SP] - 16, &value[UNWIND_RA]) ? STEP_CALLER : STEP_NO_MEMORY;
}

/*
 * A goroutine's stack can move while C runs, so Go notes the goroutine and the depth in its stack. For a call that was
 * on the system stack already, it notes no goroutine, and the stack pointer itself.
 */
UNWIND_INLINE bool sp_before_cgo(struct unwind_memory *memory, uint64_t *sp)
{
#ifdef UNWIND_X86_64
	enum { GOROUTINE_AT = 48, DEPTH_AT = 40, STACK_END_AT = 8 };
#else
	enum { GOROUTINE_AT = 0, DEPTH_AT = 8, STACK_END_AT = 8 };
#endif
	uint64_t goroutine, depth, end = 0;
	if (!unwind_read(memory, *sp + DEPTH_AT, &depth) || !unwind_read(memory, *sp + GOROUTINE_AT, &goroutine) ||
	    (goroutine && !unwind_read(memory, goroutine + STACK_END_AT, &end)))
		return false;
	*sp = goroutine ? end - depth : depth;
	return true;
}

UNWIND_INLINE enum unwind_step step_cfa(struct unwind_cursor *cursor, const struct unwind_rule *rule,
					struct unwind_memory *memory)
{
	uint64_t sp = cursor->registers.value[UNWIND_SP], fp = cursor->registers.value[UNWIND_FP], cfa, pc;
	if (!cursor_register(cursor, rule->cfa_register, &cfa))
		return STEP_COMPLEX;
	if (rule->kind == RULE_CGO && !sp_before_cgo(memory, &cfa))
		return STEP_NO_MEMORY;
	cfa += rule->cfa_offset;
	if (rule->kind == RULE_CFA_STORED) {
		if (!unwind_read(memory, cfa, &cfa))
			return STEP_NO_MEMORY;
		cfa += 8ULL * rule->extra;
	} else if (rule->kind == RULE_PLT) {
		cfa += cursor->registers.value[UNWIND_PC] % 16 >= rule->extra ? 8 : 0;
	}
#ifdef UNWIND_ARM64
	if (cursor->sp_is_guess && rule->cfa_register == UNWIND_SP) {
		/* The frame pointer points at the place where this function saved its caller's. */
		if (!(rule->flags & FP_AT_CFA))
			return STEP_NO_RULE;
		cfa = fp - rule->fp_offset;
	}
#endif
	if (rule->flags & (FP_AT_CFA | FP_AT_FP)) {
		uint64_t slot = (rule->flags & FP_AT_FP ? fp : cfa) + rule->fp_offset;
		/* In an epilogue the rule can outlive the pop, and a copy of the stack has nothing below sp. */
		if (!unwind_read(memory, slot, &fp) && slot >= sp)
			return STEP_NO_MEMORY;
	}
	if (rule->flags & RA_AT_CFA) {
		if (!unwind_read(memory, cfa + rule->ra_offset, &pc))
			return STEP_NO_MEMORY;
	} else if (!cursor_register(cursor, (uint8_t)rule->ra_offset, &pc)) {
		return STEP_COMPLEX;
	}
	/* Some runtimes end the stacks of their threads and coroutines with a null return address. */
	enum unwind_step step = pc ? cursor_return(cursor, pc, cfa, fp) : STEP_OUTERMOST;
	return step == STEP_CALLER && rule->flags & RA_INJECTED ? undo_injected_call(cursor, memory) : step;
}

UNWIND_INLINE enum unwind_step unwind_step(struct unwind_cursor *cursor, const struct unwind_rule *rule,
					   struct unwind_memory *memory)
{
	uint64_t *value = cursor->registers.value;
	if (rule->flags & AFTER_CLONE && !value[0])
		return STEP_OUTERMOST;
	uint64_t signal_frame =
		rule->kind == RULE_SIGNAL ? value[UNWIND_SP] : half_entered_signal_frame(cursor, memory);
	if (signal_frame)
		return step_signal(cursor, signal_frame, memory);
	if (rule->kind >= RULE_CFA)
		return step_cfa(cursor, rule, memory);
	switch (rule->kind) {
	case RULE_OUTERMOST:
	case RULE_CONTEXT_START:
	case RULE_STACK_START:
		return STEP_OUTERMOST;
	case RULE_STACK_LEFT:
		return STEP_NO_LINK;
	case RULE_STACK_SWITCH:
		return step_stack_switch(cursor, rule, memory);
	case RULE_FRAME_POINTER:
		return step_frame_pointer(cursor, memory);
	default:
		return rule->kind == RULE_COMPLEX ? STEP_COMPLEX : STEP_NO_RULE;
	}
}

/*
 * The rule for generated code. Such code keeps a frame pointer, except on its way in and out, where following the frame
 * pointer would skip the caller. `code` is the 8 bytes at pc in an interrupted frame, and otherwise 0.
 */
UNWIND_INLINE struct unwind_rule generated_code_rule(uint64_t code)
{
	struct unwind_rule frameless = { .kind = RULE_CFA, .cfa_register = UNWIND_SP };
#ifdef UNWIND_X86_64
	enum { PUSH_RBP = 0x55, RET = 0xc3, RET_N = 0xc2, MOV_RBP_RSP = 0xe58948, MOV_RBP_RSP_TOO = 0xec8b48 };
	uint64_t first = code & 0xff, three = code & 0xffffff;
	frameless.flags = RA_AT_CFA;
	frameless.ra_offset = -8;
	frameless.cfa_offset = 8;
	if (first == PUSH_RBP || first == RET || first == RET_N)
		return frameless;
	frameless.cfa_offset = 16;
	if (three == MOV_RBP_RSP || three == MOV_RBP_RSP_TOO)
		return frameless;
#else
	const uint32_t push_record = 0xa9bf7bfd, set_fp = 0x910003fd, ret = 0xd65f03c0;
	uint32_t first = code;
	frameless.ra_offset = UNWIND_RA;
	if (first == push_record || first == ret)
		return frameless;
	frameless.cfa_offset = 16;
	if (first == set_fp)
		return frameless;
#endif
	return (struct unwind_rule){ .kind = RULE_FRAME_POINTER };
}
