/* The walk of a user stack. docs/stacks.md explains how its parts fit together. */
#include "provider/syscall.h"
#include "stack/plain.h"
#include "stack/registers.h"
#include "stack/uprobes.h"

#define unwind_memory stack_window
#include "abi/unwind.h"

enum { NO_FRAME_LIMIT = 1 << 20 };

UNWIND_INLINE bool unwind_read(struct unwind_memory *memory, u64 address, u64 *out)
{
	if (!stack_read(memory->slot, address, address + sizeof(*out)))
		return false;
	*out = memory->word;
	return true;
}

INLINE u64 cached_rule(u64 word, u64 levels)
{
	u64 tag = word >> RULE_CACHE_BITS;
	volatile u64 *entry = &SHARED->rule_cache[pinned(word ^ stack_mix(0, tag)) % (1 << RULE_CACHE_BITS)];
	u64 cached = *entry;
	if (cached >> 16 == tag)
		return (u16)cached;
	u64 rule = stack_find_rule(word, levels);
	if (rule != RULE_INDEX_UNKNOWN)
		*entry = tag << 16 | rule;
	return rule;
}

INLINE void add_frame(struct stack_scratch *scratch, u64 word)
{
	*frame_at(scratch, scratch->count++) = word;
	scratch->hash = stack_mix(scratch->hash, word);
}

/* Adds the current frame, and sets scratch->rule to its rule. False if the walk ends here. */
INLINE bool find_frame(struct stack_scratch *scratch)
{
	const struct file_table *table = &scratch->range.table;
	u64 word = cursor_word(scratch), plain = 0;
	if (!table->image) {
		u64 code = 0;
		if (scratch->cursor.is_interrupted)
			bpf_probe_read_user(&code, sizeof(code), (void *)scratch->cursor.registers.value[UNWIND_PC]);
		else
			plain = plain_bits_of_generated();
		scratch->rule = generated_code_rule(code);
		scratch->has_generated = true;
	} else if (table->levels) {
		scratch->rule = SHARED->rules[pinned(cached_rule(word, table->levels)) % MAX_RULES];
		scratch->is_late = scratch->rule.kind == RULE_UNKNOWN;
		plain = plain_bits(&scratch->rule);
		if (rule_is_trampoline(&scratch->rule))
			word &= ~FRAME_WORD_RETURN;
	} else {
		scratch->header.cut = CUT_NO_FILE;
	}
	plain_remember(scratch, word, plain);
	add_frame(scratch, word);
	return !scratch->is_late && scratch->header.cut != CUT_NO_FILE;
}

/* Takes one frame of any kind. */
NOINLINE u64 stack_step(u64 slot)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch || scratch->count >= scratch->max_count)
		return WALK_OVER;
	if (code_address(&scratch->cursor) - scratch->range.start >= scratch->range.size)
		return WALK_LEFT_RANGE;
	if (!find_frame(scratch))
		return WALK_OVER;
	u64 fp = scratch->cursor.registers.value[UNWIND_FP];
	enum unwind_step step = unwind_step(&scratch->cursor, &scratch->rule, &scratch->window);
	if (step == STEP_CALLER) {
		if (scratch->tracks_saved)
			stack_restore_saved(slot, fp);
		return WALK_ON;
	}
	if (step == STEP_COMPLEX && scratch->rule.kind != RULE_COMPLEX && !scratch->tracks_saved)
		return WALK_AGAIN;
	scratch->is_late = step == STEP_COMPLEX;
	scratch->header.cut = cut_of_step(step);
	/* The kernel moves pc and sp one after the other, so a leaf with a null return address has been caught between.
	 */
	if (step == STEP_OUTERMOST && scratch->count == 1 && scratch->rule.kind >= RULE_CFA && has_met_uprobe())
		scratch->header.cut = CUT_UPROBE;
	return WALK_OVER;
}

/* Another thread may have been changing the tree. */
INLINE u64 find_vma(u64 slot, u64 address)
{
	u64 found = stack_find_vma(slot, address);
	return found == VMA_FOUND ? found : stack_find_vma(slot, address);
}

/* Inline, and not part of the step, since a walk may nest only four calls. */
INLINE bool find_range(u64 slot)
{
	if (stack_recall_code(slot) || (stack_undo_uprobe(slot) && stack_recall_code(slot)))
		return true;
	const struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return false;
	u64 entered = stack_enter_code(slot, find_vma(slot, code_address(&scratch->cursor)));
	return entered == CODE_MAY_BE_COPY ? stack_enter_copy(slot, find_vma(slot, scratch->possible_copy.end))
					   : entered;
}

/* From Linux 6.4 an address space counts its changes, so what the last walk learnt of it can be known to hold still. */
INLINE void check_ranges(struct stack_scratch *scratch, struct task_struct *task)
{
	u64 changes_at = KERNEL_OFFSET_OPTIONAL(mm_struct, mm_lock_seq);
	if (changes_at == NO_SUCH_MEMBER) {
		scratch->range.size = scratch->range_count = 0;
		return;
	}
	const char *leader = (const char *)TYPED_MEMBER(u64, task, task_struct, group_leader);
	struct space_key key = { .mm = scratch->mm,
				 .start_time = TYPED_MEMBER(u64, leader, task_struct, start_time),
				 .exec_count = TYPED_MEMBER(u64, task, task_struct, self_exec_id) };
	struct space_key *owner = &scratch->ranges_owner;
	if (key.mm != owner->mm || key.start_time != owner->start_time || key.exec_count != owner->exec_count) {
		scratch->range.size = scratch->range_count = 0;
		*owner = key;
	}
	u64 version = *(const volatile u32 *)((const char *)TYPED_MEMBER(u64, task, task_struct, mm) + changes_at);
	if (version != scratch->version)
		scratch->range.size = 0;
	scratch->version = version;
}

/* Sets the cursor to where the task left user space. False if there is nothing to walk. */
NOINLINE u64 stack_start(u64 slot, u64 tracks_saved)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return false;
	scratch->count = scratch->hash = scratch->has_generated = scratch->is_late = 0;
	scratch->late.missing_address = scratch->late.uprobes.page = scratch->window.size = 0;
	scratch->late.unknown_copy.end = 0;
	scratch->tracks_saved = tracks_saved;
	scratch->cursor.also_known = tracks_saved * kept_register_bits();
	scratch->window.slot = slot;
	scratch->cursor.is_interrupted = true;
	scratch->cursor.sp_is_guess = false;
	scratch->header.cut = CUT_NONE;

	struct task_struct *task = bpf_get_current_task_btf();
	/* Through memory, so that the verifier forgets that it is a pointer, and allows arithmetic on it. */
	*(volatile u64 *)&scratch->mm = TYPED_MEMBER(u64, task, task_struct, mm);
	barrier();
	if (!has_user_stack(task))
		return false;
	check_ranges(scratch, task);
	bool is_64_bit = stack_read_registers(&scratch->cursor.registers, task);
	stack_adjust_start(&scratch->cursor.registers, scratch);
	scratch->header.cut = is_64_bit ? CUT_DEPTH : CUT_32_BIT;
	u64 sp = scratch->cursor.registers.value[UNWIND_SP];
	stack_read(slot, sp, sp + sizeof(u64));
	return is_64_bit;
}

LOOP_BODY(walk_step, UNUSED u64 index, const u64 *slot)
{
#ifdef UNWIND_X86_64
	const struct stack_scratch *scratch = scratch_at(*slot);
	if (scratch && scratch->cursor.is_interrupted && stack_meets_optimised_uprobe(*slot))
		return LOOP_STOP;
#endif
	u64 progress = stack_plain_steps(*slot);
	if (progress == WALK_NOT_PLAIN)
		progress = stack_step(*slot);
	if (progress == WALK_LEFT_RANGE && find_range(*slot))
		progress = stack_step(*slot);
	if (progress == WALK_AGAIN)
		return stack_start(*slot, true) ? LOOP_NEXT : LOOP_STOP;
	return progress == WALK_ON ? LOOP_NEXT : LOOP_STOP;
}

INLINE void walk(struct stack_scratch *scratch, u64 slot, u64 max_frames)
{
	if (!stack_start(slot, false))
		return;
	u64 room = CONSTANT(stack_capacity);
	scratch->max_count = max_frames < room ? max_frames : room;
	/* Enough for both walks. In the first, a frame may take a round to move the window. */
	LOOP(3 * scratch->max_count, walk_step, &slot);
	if (scratch->header.cut == CUT_DEPTH && max_frames > room)
		scratch->is_late = true;
	scratch->window.last_sp = scratch->cursor.registers.value[UNWIND_SP];
}

/* In the last moments of an exec, the new program is in place and the registers are still the old one's. */
INLINE bool is_in_exec(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	return syscall_is_exec(task, user_registers(task)->syscall_number);
}

/* Returns the id of a late copy, or else 0, with the frames in scratch memory. */
INLINE u64 walk_or_copy(struct stack_scratch *scratch, u64 slot, u64 max_frames, u64 kind)
{
	max_frames = max_frames && max_frames < NO_FRAME_LIMIT ? max_frames : NO_FRAME_LIMIT;
	walk(scratch, slot, max_frames);
	if (scratch->is_late) {
		scratch->late.header.max_frames = max_frames;
		u64 id = stack_send_late(slot, kind);
		if (id)
			return id;
		scratch->header.cut = CUT_BUDGET;
	}
	if (!scratch->count && scratch->header.cut == CUT_NO_CODE && is_in_exec())
		scratch->header.cut = CUT_NONE;
	return 0;
}

NOINLINE u64 stack_walk_sample(u64 slot, u64 max_frames)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return 0;
	plain_prefetch(scratch);
	scratch->frame_pc = 0;
	scratch->header.id = walk_or_copy(scratch, slot, max_frames, STACK_ID_SAMPLE);
	return 0;
}

NOINLINE u64 stack_user(u64 frame_pc, u64 frame_sp, u64 max_frames)
{
	u64 slot = stack_claim();
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return stack_lost();
	scratch->frame_pc = frame_pc;
	scratch->frame_sp = frame_sp;
	u64 id = walk_or_copy(scratch, slot, max_frames, STACK_ID_SERIAL);
	if (id || (!scratch->count && !scratch->header.cut)) {
		stack_release(scratch);
		return id;
	}
	/* An address in generated code means something else in another process. */
	if (scratch->has_generated) {
		u64 exec_count = KERNEL_MEMBER(u64, bpf_get_current_task(), task_struct, self_exec_id);
		scratch->hash = stack_mix(scratch->hash, bpf_get_current_pid_tgid() >> 32 | exec_count << 32);
	}
	return stack_send(slot, RECORD_USER_STACK);
}

/* Has user space load the table that the walk lacked, for the next time. */
INLINE void finish_unsent(struct stack_scratch *scratch, u64 slot)
{
	scratch->late.header.max_frames = 0;
	if (scratch->is_late)
		stack_send_late(slot, STACK_ID_SERIAL);
	stack_release(scratch);
}

NOINLINE u64 stack_user_depth(u64 frame_pc, u64 frame_sp)
{
	u64 slot = stack_claim();
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return 0;
	scratch->frame_pc = frame_pc;
	scratch->frame_sp = frame_sp;
	walk(scratch, slot, CONSTANT(stack_capacity));
	u64 depth = scratch->count;
	finish_unsent(scratch, slot);
	return depth;
}

NOINLINE u64 stack_user_caller(u64 frame_pc, u64 frame_sp)
{
	u64 slot = stack_claim();
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return 0;
	scratch->frame_pc = frame_pc;
	scratch->frame_sp = frame_sp;
	walk(scratch, slot, 1);
	bool has_caller = scratch->header.cut == CUT_DEPTH && !scratch->is_late;
	stack_undo_uprobe(slot);
	u64 caller = has_caller ? scratch->cursor.registers.value[UNWIND_PC] : 0;
	finish_unsent(scratch, slot);
	return caller;
}
