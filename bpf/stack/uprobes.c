#include "stack/uprobes.h"

#include "stack/parts.h"

NOINLINE u64 stack_read_uprobes(u64 slot)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (scratch && !scratch->late.uprobes.page)
		read_uprobe_state(&scratch->late.uprobes, bpf_get_current_task());
	return 0;
}

NOINLINE u64 stack_undo_uprobe(u64 slot)
{
	if (!has_met_uprobe())
		return false;
	stack_read_uprobes(slot);
	struct stack_scratch *scratch = scratch_at(slot);
	return scratch && undo_uprobe(&scratch->cursor, &scratch->late.uprobes);
}
