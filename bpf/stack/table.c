/* From an address to its file's table, and from there to its rule. */
#include "stack/plain.h"

INLINE u64 stop(struct stack_scratch *scratch, enum stack_cut cut)
{
	scratch->header.cut = cut;
	return 0;
}

INLINE u64 leave_to_user_space(struct stack_scratch *scratch)
{
	scratch->is_late = true;
	return 0;
}

INLINE u64 ask_user_space(struct stack_scratch *scratch)
{
	scratch->late.missing = scratch->vma.file;
	scratch->late.missing_address = code_address(&scratch->cursor);
	return leave_to_user_space(scratch);
}

/* A stack goes back and forth between a few files, and the kernel's tree is slower to ask than this list. */
INLINE u64 find_known(const struct stack_scratch *scratch, u64 address)
{
#pragma nounroll
	for (u64 i = 0; pinned(i) < REMEMBERED_RANGES && i < scratch->range_count; i++) {
		if (address - scratch->ranges[i].range.start < scratch->ranges[i].range.size)
			return i;
	}
	return REMEMBERED_RANGES;
}

/* A program that keeps growing its heap keeps changing its address space, but seldom its code. */
NOINLINE u64 stack_recall_code(u64 slot)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return false;
	u64 address = code_address(&scratch->cursor);
	volatile u8 *hint = &scratch->range_hints[range_hint_of(address)];
	*hint = find_known(scratch, address);
	u64 index = *hint;
	if (index >= REMEMBERED_RANGES)
		return false;
	struct known_range *known = &scratch->ranges[pinned(index) % REMEMBERED_RANGES];
	if (known->version != scratch->version &&
	    (!known->vma_print || stack_print_vma(slot, known->vma) != known->vma_print)) {
		known->range.size = 0;
		return false;
	}
	known->version = scratch->version;
	scratch->range = known->range;
	return true;
}

/* With `may_ask`, a mapping that has no table is set aside. */
NOINLINE u64 stack_enter_vma(u64 slot, u64 may_ask)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return 0;
	struct code_range range = { .start = scratch->vma.start, .size = scratch->vma.end - scratch->vma.start };
	const struct file_table *table =
		scratch->vma.file.inode ? bpf_map_lookup_elem(MAP(stack_files), &scratch->vma.file) : NULL;
	if (table)
		range.table = *table;
	if (may_ask && !range.table.image && !scratch->vma.is_special) {
		scratch->possible_copy = scratch->vma;
		return CODE_MAY_BE_COPY;
	}
	if (!table && scratch->vma.file.inode)
		return ask_user_space(scratch);
	if (range.table.image && scratch->vma.offset + range.size > UINT32_MAX)
		return leave_to_user_space(scratch);
	u64 image = range.table.image;
	range.to_word =
		FRAME_WORD_RETURN + (image ? (image << 32) + scratch->vma.offset - range.start : FRAME_WORD_GENERATED);
	range.to_set = range.to_word + plain_salt(image);
	scratch->range = range;
	scratch->ranges[pinned(scratch->range_count++) % REMEMBERED_RANGES] =
		(struct known_range){ range, scratch->vma.address, scratch->vma.print, scratch->version };
	return CODE_ENTERED;
}

NOINLINE u64 stack_enter_code(u64 slot, u64 found)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return 0;
	/* For a moment as a probe begins or ends, the kernel has the real address nowhere that can be found. */
	u64 page = scratch->late.uprobes.page;
	if (page && scratch->cursor.registers.value[UNWIND_PC] - page < CONSTANT(stack_page_size))
		return stop(scratch, CUT_UPROBE);
	if (found == VMA_HOLE || (found == VMA_FOUND && !scratch->vma.is_executable))
		return stop(scratch, CUT_NO_CODE);
	if (found != VMA_FOUND || (scratch->vma.is_special && !scratch->vma.file.inode))
		return leave_to_user_space(scratch);
	return stack_enter_vma(slot, true);
}

/*
 * Servers copy their code to huge pages, and map those in its place. What follows such a mapping is still the middle of
 * the file, unless the kernel has left a gap, which it does only in the program itself. A JIT compiler's many mappings
 * are seldom like that, so user space is seldom asked about them.
 */
INLINE bool may_be_copy(const struct stack_scratch *scratch, bool has_next)
{
	const struct found_vma *vma = &scratch->possible_copy, *next = &scratch->vma;
	if (has_next && next->file.inode && next->offset)
		return next->file.inode != vma->file.inode;
	return vma->start < KERNEL_MEMBER(u64, scratch->mm, mm_struct, end_code) &&
	       vma->end > KERNEL_MEMBER(u64, scratch->mm, mm_struct, start_code);
}

INLINE u64 process_identity(void)
{
	u64 task = bpf_get_current_task(), leader = KERNEL_MEMBER(u64, task, task_struct, group_leader);
	u64 exec_count = KERNEL_MEMBER(u64, task, task_struct, self_exec_id);
	return stack_mix(stack_mix(bpf_get_current_pid_tgid() >> 32, exec_count << 32),
			 KERNEL_MEMBER(u64, leader, task_struct, start_time));
}

NOINLINE u64 stack_enter_copy(u64 slot, u64 found_next)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return 0;
	if (found_next == VMA_UNSURE)
		return leave_to_user_space(scratch);
	bool is_likely = may_be_copy(scratch, found_next == VMA_FOUND);
	struct found_vma *vma = &scratch->vma;
	*vma = scratch->possible_copy;
	if (!is_likely)
		return stack_enter_vma(slot, false);

	struct copy_key key = { .process = process_identity(), .start = vma->start, .end = vma->end };
	const struct copied_code *copy = bpf_map_lookup_elem(MAP(stack_copies), &key);
	if (!copy) {
		scratch->late.unknown_copy = key;
		return ask_user_space(scratch);
	}
	u64 address = code_address(&scratch->cursor);
	if (address < copy->start) {
		vma->end = copy->start;
	} else if (address < copy->end) {
		vma->start = copy->start;
		vma->end = copy->end;
		vma->offset = copy->offset;
		vma->file = copy->file;
	} else if (copy->end) {
		vma->start = copy->end;
	}
	return stack_enter_vma(slot, false);
}

/* A binary search would wait for its cache lines one after another. This asks for them all at once. */
INLINE u64 search_block(const struct table_block *block, u64 offset)
{
	enum { LINE_ROWS = 16 };
	u64 line = 0;
#pragma nounroll
	for (u64 row = LINE_ROWS; row < BLOCK_ROWS; row += LINE_ROWS)
		line += pinned(pinned(block->offsets[row] - offset - 1) >> 63);
	return line * LINE_ROWS + last_at_or_before(block->offsets + line * LINE_ROWS, LINE_ROWS, offset);
}

NOINLINE u64 stack_find_rule(u64 word, u64 levels)
{
	u64 offset = (u32)word - (word & FRAME_WORD_RETURN ? 1 : 0);
	struct block_key key = { .image = (word & FRAME_WORD_PLACE) >> 32 };
	u64 rule = RULE_INDEX_UNKNOWN;
	for (u64 i = 1; pinned(i) <= MAX_LEVELS && i <= levels; i++) {
		key.level = levels - i;
		const struct table_block *block = bpf_map_lookup_elem(MAP(stack_blocks), &key);
		if (!block)
			return RULE_INDEX_UNKNOWN;
		u64 index = search_block(block, offset);
		key.index = key.index * BLOCK_ROWS + index;
		rule = block->rules[index];
	}
	if (!rule_needs_deducing(&SHARED->rules[pinned(rule) % MAX_RULES], word & FRAME_WORD_RETURN))
		return rule;
	const u32 *deduced = bpf_map_lookup_elem(MAP(stack_deduced), &word);
	return deduced ? *deduced : RULE_INDEX_UNKNOWN;
}
