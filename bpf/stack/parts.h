/* What the files of the stack walk share. Functions pass each other a slot of scratch memory, by number. */
#pragma once

#include "loop.h"
#include "stack/stack.h"

#include "abi/stack.h"

#define SHARED MAP_VALUE(struct stack_shared, stack_shared)
#define NO_SLOT UINT32_MAX
#define HASH_FACTOR 0x9e3779b97f4a7c15

/* NULL for NO_SLOT. */
INLINE struct stack_scratch *scratch_at(u64 slot)
{
	u32 key = slot;
	return bpf_map_lookup_elem(MAP(stack_scratch), &key);
}

/* scratch.c */
u64 stack_claim(void);
/* Sends the header and `count` frames, unless that id has been sent, and frees the slot. Returns the id to use. */
u64 stack_send(u64 slot, u64 type);
/* Counts a stack that could not be taken at all, and returns its id. */
u64 stack_lost(void);
/* A task's id as dowse sees it. */
u64 stack_task_id(u64 task);
/* The flags with which to submit a record. */
u64 stack_wakeup(u64 is_urgent);

INLINE u64 stack_current_pid(void)
{
	return stack_task_id(KERNEL_MEMBER(u64, bpf_get_current_task(), task_struct, group_leader));
}

INLINE void stack_release(struct stack_scratch *scratch)
{
#ifdef UNWIND_X86_64
	/* Stores are seen in order here, and an atomic one would wait for every cache miss before it. */
	barrier();
	*(volatile u64 *)&scratch->is_claimed = 0;
#else
	__sync_lock_test_and_set(&scratch->is_claimed, 0);
#endif
}

/* The bytes that `count` frames take. */
INLINE u64 frames_size(u64 count)
{
	return sizeof(u64) * at_most(count, CONSTANT(stack_capacity));
}

/* For an index that is below the capacity. */
INLINE u64 *frame_at(struct stack_scratch *scratch, u64 index)
{
	return &scratch->frames[at_most(index, CONSTANT(stack_capacity) - 1)];
}

INLINE u64 stack_mix(u64 hash, u64 word)
{
	hash = (hash ^ word) * HASH_FACTOR;
	return hash ^ hash >> 29;
}

/* A binary search, for a `count` that is a power of two. It has no branches, which the verifier would follow every way.
 */
INLINE u64 last_at_or_before(const u32 *sorted, u64 count, u64 value)
{
	u64 index = 0;
#pragma unroll
	for (u64 step = count / 2; step; step /= 2)
		index += pinned(pinned(sorted[index + step] - value - 1) >> 63) * step;
	return index;
}

/* window.c: makes the window hold a few words, and sets its `word` to the last. Returns 0 if they cannot be read. */
u64 stack_read(u64 slot, u64 start, u64 end);

enum progress { WALK_ON, WALK_OVER, WALK_NOT_PLAIN, WALK_LEFT_RANGE, WALK_AGAIN };

/* vma.c: fills in scratch->vma. */
enum vma_search { VMA_FOUND, VMA_HOLE, VMA_UNSURE };
u64 stack_find_vma(u64 slot, u64 address);
/* What the print of the record at `vma` is now. */
u64 stack_print_vma(u64 slot, u64 vma);

/* A call can be the last instruction of its function, or of its file. */
INLINE u64 code_address(const struct unwind_cursor *cursor)
{
	return cursor->registers.value[UNWIND_PC] - 1 + cursor->is_interrupted;
}

/* For a cursor that is in scratch->range. */
INLINE u64 cursor_word(const struct stack_scratch *scratch)
{
	const struct unwind_cursor *cursor = &scratch->cursor;
	return cursor->registers.value[UNWIND_PC] + scratch->range.to_word - cursor->is_interrupted * FRAME_WORD_RETURN;
}

/* The code of two libraries is seldom within the same 16 KiB. */
INLINE u64 range_hint_of(u64 address)
{
	return pinned(address >> 14) % RANGE_HINTS;
}

/* table.c */
/* Sets scratch->range for the cursor, if an earlier walk has been there. */
u64 stack_recall_code(u64 slot);
/* The same from what stack_find_vma() has `found`. Or returns 0, having set the cut or made the walk late. */
enum { CODE_ENTERED = 1, CODE_MAY_BE_COPY };
u64 stack_enter_code(u64 slot, u64 found);
/* Finishes that after CODE_MAY_BE_COPY, given the search for the mapping at scratch->possible_copy.end. */
u64 stack_enter_copy(u64 slot, u64 found_next);
/* The index of the rule for a frame's word. */
u64 stack_find_rule(u64 word, u64 levels);

/* saved.c: after a step by scratch->rule, gives the cursor the caller's kept registers. */
u64 stack_restore_saved(u64 slot, u64 callee_fp);

INLINE u64 kept_register_bits(void)
{
	u64 bits = 0;
#pragma unroll
	for (u64 i = 0; i < KEPT_REGISTERS; i++)
		bits |= 1ULL << KEPT_REGISTER(i);
	return bits;
}

/* uprobes.c */
/* Fills in scratch->late.uprobes, unless this walk has. */
u64 stack_read_uprobes(u64 slot);
/* If the cursor is in the kernel's page for uprobes, moves it to where the program really is, and returns 1. */
u64 stack_undo_uprobe(u64 slot);
/* For an interrupted frame on x86-64. If sp may not be the program's own, makes the stack late and returns 1. */
u64 stack_meets_optimised_uprobe(u64 slot);

/* user.c: sets the header's id to a late copy's, or else to 0, with the cut and the frames. */
u64 stack_walk_sample(u64 slot, u64 max_frames);

/* late.c: copies the stack for user space to walk. Returns `kind` and a serial number, or 0 if over the budget. */
u64 stack_send_late(u64 slot, u64 kind);
