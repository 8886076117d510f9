/*
 * Hand-written code, and the loader's, keeps its CFA in a register such as rbx, which any of its callees may have saved
 * and reused. Few stacks have such a frame, so only a walk that has met one starts again and pays for this.
 */
#include "stack/parts.h"

NOINLINE u64 stack_restore_saved(u64 slot, u64 callee_fp)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return 0;
	struct unwind_cursor *cursor = &scratch->cursor;
	if (cursor->is_interrupted) {
		cursor->also_known = kept_register_bits();
		return 0;
	}
	const struct saved_registers_rule saved = scratch->rule.saved;
	u64 first = (saved.is_from_fp ? callee_fp : cursor->registers.value[UNWIND_SP]) + saved.offset;
#pragma nounroll
	for (u64 i = 0; i < KEPT_REGISTERS; i++) {
		u64 place = pinned(saved.places) >> SAVED_BITS * i & (SAVED_LIMIT - 1), bit = 1ULL << KEPT_REGISTER(i);
		if (place == SAVED_UNCHANGED)
			continue;
		cursor->also_known &= ~bit;
		if (place != SAVED_UNKNOWN &&
		    !bpf_probe_read_user(&cursor->registers.value[KEPT_REGISTER(i)], sizeof(u64),
					 (void *)(first + sizeof(u64) * (place - SAVED_FIRST_SLOT))))
			cursor->also_known |= bit;
	}
	return 0;
}
