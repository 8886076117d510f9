/* Reading the registers with which a task left user space. */
#pragma once

#include "provider/registers.h"
#include "stack/uprobes.h"

#include "abi/registers.h"
#include "abi/stack.h"

/* An exiting task has no memory. In the middle of an exec, the registers are still those of the old program. */
INLINE bool has_user_stack(struct task_struct *task)
{
	enum { PF_IO_WORKER = 0x10, PF_KTHREAD = 0x200000 };
	const void *mm = (const void *)TYPED_MEMBER(u64, task, task_struct, mm);
	return mm && !(TYPED_MEMBER(u32, task, task_struct, flags) & (PF_KTHREAD | PF_IO_WORKER)) &&
	       TYPED_MEMBER(u64, mm, mm_struct, end_code);
}

/* Returns false for a 32-bit task. */
INLINE bool stack_read_registers(struct unwind_registers *out, struct task_struct *task)
{
	const volatile struct saved_registers *saved = user_registers(task);
	u64 *next = out->value;
#ifdef UNWIND_X86_64
	enum { USER32_CS = 0x23 };
	/* One at a time: as an initialiser, they would all be held on BPF's small stack. */
	*next++ = saved->ax, *next++ = saved->dx, *next++ = saved->cx, *next++ = saved->bx;
	*next++ = saved->si, *next++ = saved->di, *next++ = saved->bp, *next++ = saved->sp;
	*next++ = saved->r8, *next++ = saved->r9, *next++ = saved->r10, *next++ = saved->r11;
	*next++ = saved->r12, *next++ = saved->r13, *next++ = saved->r14, *next++ = saved->r15;
	*next = saved->ip;
	return (u16)saved->cs != USER32_CS;
#else
	enum { PSR_MODE32 = 0x10 };
#pragma unroll
	for (int number = 0; number <= UNWIND_RA; number++)
		*next++ = saved->x[number];
	*next++ = saved->sp;
	*next = saved->pc;
	return !(saved->pstate & PSR_MODE32);
#endif
}

/*
 * For the current task. On x86-64 a uprobe's breakpoint leaves pc one byte on until the kernel has found the probe.
 * That would pass for a function's first push or its return having been made, which the alignment of sp shows that it
 * has not. If the byte only ends an instruction, going back into that changes nothing, unless it is a jump, or padding.
 * lld pads with breakpoints too, but only up to an even address.
 */
INLINE void stack_back_over_breakpoint(struct unwind_registers *registers)
{
	enum { BREAKPOINT = 0xcc, SHORT_JUMP = 0xeb, FUNCTION_ALIGNMENT = 16 };
	const u64 pc = registers->value[UNWIND_PC];
	struct {
		u8 earlier, before;
	} code;
	if (UNWIND_RA == UNWIND_PC && pc % FUNCTION_ALIGNMENT && registers->value[UNWIND_SP] % 16 == 8 &&
	    has_met_uprobe() && !bpf_probe_read_user(&code, sizeof(code), (void *)(pc - 2)) &&
	    code.before == BREAKPOINT && code.earlier != SHORT_JUMP && (code.earlier != BREAKPOINT || pc % 2))
		registers->value[UNWIND_PC] = pc - 1;
}

/* Where a walk of the current task starts. */
INLINE void stack_adjust_start(struct unwind_registers *registers, const struct stack_scratch *scratch)
{
	if (scratch->frame_pc) {
		registers->value[UNWIND_PC] = scratch->frame_pc;
		registers->value[UNWIND_SP] = scratch->frame_sp;
	} else {
		stack_back_over_breakpoint(registers);
	}
}
