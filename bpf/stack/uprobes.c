#include "stack/uprobes.h"

#include "abi/long_nop.h"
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

#ifdef UNWIND_X86_64
/* Whether the call of abi/long_nop.h is there, or has been. The first byte may be a breakpoint. */
INLINE bool looks_optimised(u64 address)
{
	const u64 after_lea = 0xe88024648d, after_nop = 0xe8841f0f2e;
	u64 code = 0;
	bpf_probe_read_user(&code, LONG_NOP_CALL_AT, (void *)(address + 1));
	return code == after_lea || code == after_nop;
}

/* Only the file tells such code from a program's own, so user space decides. */
NOINLINE u64 stack_meets_optimised_uprobe(u64 slot)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return false;
	const s64 call = user_registers(bpf_get_current_task_btf())->syscall_number;
	if (!scratch->count && (scratch->frame_pc || (call >= 0 && call != UPROBE_SYSTEM_CALL)))
		return false;
	const u64 pc = scratch->cursor.registers.value[UNWIND_PC], sp = scratch->cursor.registers.value[UNWIND_SP];
	u64 next = 0;
	if (has_met_uprobe())
		bpf_probe_read_user(&next, sizeof(next), (void *)(sp + UPROBE_TRAMPOLINE_PUSHES));
	scratch->is_late = looks_optimised(next == pc + LONG_NOP_SIZE ? pc : pc - LONG_NOP_CALL_AT);
	return scratch->is_late;
}
#endif
