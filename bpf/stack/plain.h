/*
 * The short way through most frames.
 *
 * A frame's rule must arrive before the next frame is known, so the time of a walk is that of a chain of loads. The
 * simple rules of recent addresses are therefore kept one load away, and a loop applies them with the cursor in
 * registers. It does what unwind_step() would, and leaves any frame to that when in doubt.
 *
 * An entry is a frame's word, with the rule in place of the bits that need no comparing: those that chose the set, and
 * the top of the image's id. It is about a file, or about any return address in generated code, so it holds for every
 * process, whatever that maps later.
 *
 * Each 8 bytes of code have a set of two, newer first. Code that runs together thus has its rules in few pages.
 */
#pragma once

#include "stack/parts.h"

#define PLAIN_SET_BITS ((PLAIN_SETS - 1ULL) << 3)
#define PLAIN_CFA_OFFSET 0x7ff8ULL
#define PLAIN_FROM_FP (1ULL << 15)
#define PLAIN_OUTERMOST (1ULL << 16)
/* On x86-64, from the saved fp up to the return address, which ends the frame. On arm64, from that pair to the CFA. */
#define PLAIN_GAP 0x7f8ULL
#define PLAIN_GAP_SHIFT 49
#define PLAIN_SAVES_FP (1ULL << 63)
#define PLAIN_KEY (~(PLAIN_SET_BITS | PLAIN_GAP << PLAIN_GAP_SHIFT | PLAIN_SAVES_FP))

_Static_assert((PLAIN_CFA_OFFSET | PLAIN_FROM_FP | PLAIN_OUTERMOST) == PLAIN_SET_BITS, "these take the set's bits");

/* Moves the cursor on over some frames that have plain rules. Returns WALK_ON, WALK_OVER or WALK_NOT_PLAIN. */
u64 stack_plain_steps(u64 slot);

/* Every file's code starts at much the same offset. */
INLINE u64 plain_salt(u64 image)
{
	return image * 0x13c68;
}

INLINE volatile u64 *plain_set(u64 salted_word)
{
	return (volatile u64 *)((u8 *)SHARED->plain + 2 * (pinned(salted_word) & PLAIN_SET_BITS));
}

/* Never, if the image's id is too large. */
INLINE bool plain_is_for(u64 entry, u64 word)
{
	return (entry & PLAIN_KEY) == (word & ~PLAIN_SET_BITS);
}

/*
 * Between two samples the program pushes the rules out of the CPU's caches, and most frames stay the same. BPF has no
 * prefetch, but loads that nothing waits for do as well.
 */
INLINE void plain_prefetch(const struct stack_scratch *scratch)
{
	enum { MOST_FRAMES = 48 };
#pragma nounroll
	for (u64 i = 0; pinned(i) < MOST_FRAMES && i < scratch->count; i++)
		(void)*plain_set(scratch->frames[i] + plain_salt(scratch->frames[i] >> 32));
}

/* From the end of the saved fp to the CFA. */
INLINE u64 plain_fp_gap(u64 entry)
{
	return (entry >> PLAIN_GAP_SHIFT & PLAIN_GAP) + (UNWIND_RA == UNWIND_PC ? 0 : 8);
}

/* The same for the return address. */
INLINE u64 plain_ra_gap(u64 entry)
{
	return UNWIND_RA == UNWIND_PC ? 0 : plain_fp_gap(entry) - 8;
}

/* The bits that stand for a rule, or 0 if it is not plain. */
INLINE u64 plain_bits(const struct unwind_rule *rule)
{
	if (rule->kind == RULE_OUTERMOST)
		return PLAIN_OUTERMOST;
	if (rule->kind != RULE_CFA || (rule->flags & ~FP_AT_CFA) != RA_AT_CFA)
		return 0;
	u64 bits = (u32)rule->cfa_offset, above_ra = -8 - rule->ra_offset, above_fp = 0;
	if (!bits || bits & ~PLAIN_CFA_OFFSET)
		return 0;
	if (rule->cfa_register == UNWIND_FP)
		bits |= PLAIN_FROM_FP;
	else if (rule->cfa_register != UNWIND_SP)
		return 0;
	if (rule->flags & FP_AT_CFA) {
		bits |= PLAIN_SAVES_FP;
		above_fp = rule->ra_offset - rule->fp_offset;
	}
#ifdef UNWIND_X86_64
	u64 gap = above_fp, is_unusual = above_ra;
#else
	u64 gap = above_ra, is_unusual = bits & PLAIN_SAVES_FP && above_fp != 8;
#endif
	return is_unusual || gap & ~PLAIN_GAP ? 0 : bits | gap << PLAIN_GAP_SHIFT;
}

/* The same for a step by the frame pointer. On arm64 that leaves sp in doubt. */
INLINE u64 plain_bits_of_generated(void)
{
	return UNWIND_RA == UNWIND_PC ? 16 | PLAIN_FROM_FP | PLAIN_SAVES_FP | 8ULL << PLAIN_GAP_SHIFT : 0;
}

/* Keeps the rule of the cursor's frame. */
INLINE void plain_remember(const struct stack_scratch *scratch, u64 word, u64 bits)
{
	volatile u64 *set = plain_set(scratch->cursor.registers.value[UNWIND_PC] + scratch->range.to_set);
	u64 entry = (word & PLAIN_KEY) | bits, newest = set[0];
	if (bits && plain_is_for(entry, word) && newest != entry && set[1] != entry) {
		set[1] = newest;
		set[0] = entry;
	}
}
