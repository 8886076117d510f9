/* The head of the kernel's struct pt_regs, whose layout ptrace has made a promise. */
#pragma once

#include "runtime.h"

#if defined(DOWSE_TARGET_x86_64)
struct saved_registers {
	u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	s64 syscall_number;
	u64 ip, cs, flags, sp, ss;
};

/* The part that a perf event shows to BPF. */
#define USER_REGISTERS_SIZE sizeof(struct saved_registers)
#define SAVED_PC_INDEX (__builtin_offsetof(struct saved_registers, ip) / sizeof(u64))
#elif defined(DOWSE_TARGET_aarch64)
struct saved_registers {
	u64 x[31];
	u64 sp, pc, pstate, orig_x0;
	s32 syscall_number;
};

#define USER_REGISTERS_SIZE __builtin_offsetof(struct saved_registers, orig_x0)
#define SAVED_PC_INDEX (__builtin_offsetof(struct saved_registers, pc) / sizeof(u64))
#endif
#define SAVED_SP_INDEX (__builtin_offsetof(struct saved_registers, sp) / sizeof(u64))

/* What the task's registers held when it last left user mode. The verifier lets them be read with plain loads. */
INLINE const volatile struct saved_registers *user_registers(struct task_struct *task)
{
	return (const void *)bpf_task_pt_regs(task);
}

/* A member of an object whose type the verifier knows, read with a plain load in place of a helper call. */
#define TYPED_MEMBER(type, object, structure, member)                                                                  \
	(*(const volatile type *)((const char *)(object) + KERNEL_OFFSET(structure, member)))
