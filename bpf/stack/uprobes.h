/* Reading what the kernel knows of a task's uprobes. */
#pragma once

#include "provider/registers.h"

#include "abi/uprobes.h"

INLINE bool kernel_has_uprobes(void)
{
	return KERNEL_OFFSET_OPTIONAL(task_struct, utask) != NO_SUCH_MEMBER;
}

INLINE bool has_met_uprobe(void)
{
	return kernel_has_uprobes() && TYPED_MEMBER(u64, bpf_get_current_task_btf(), task_struct, utask);
}

INLINE void read_uprobe_state(struct uprobe_state *out, u64 task)
{
	out->page = out->count = 0;
	u64 state = kernel_has_uprobes() ? KERNEL_MEMBER(u64, task, task_struct, utask) : 0;
	if (!state)
		return;
	u64 mm = KERNEL_MEMBER(u64, task, task_struct, mm);
	u64 area = KERNEL_MEMBER(u64, mm, mm_struct, uprobes_state.xol_area);
	out->page = area ? KERNEL_MEMBER(u64, area, xol_area, vaddr) : 0;
	out->step_copy = 0;
	if (KERNEL_MEMBER(u64, state, uprobe_task, active_uprobe)) {
		out->step_copy = KERNEL_MEMBER(u64, state, uprobe_task, xol_vaddr);
		out->step_address = KERNEL_MEMBER(u64, state, uprobe_task, vaddr);
	}
	u64 instance = KERNEL_MEMBER(u64, state, uprobe_task, return_instances);
#pragma nounroll
	for (u64 i = 0; pinned(i) < MAX_HIDDEN_RETURNS && instance; i++) {
		out->returns[i].sp = KERNEL_MEMBER(u64, instance, return_instance, stack) + UPROBE_CALL_PUSHES;
		out->returns[i].address = KERNEL_MEMBER(u64, instance, return_instance, orig_ret_vaddr);
		out->count = i + 1;
		instance = KERNEL_MEMBER(u64, instance, return_instance, next);
	}
}
