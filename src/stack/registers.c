/* From the kernel's layouts of registers to DWARF's. */
#include "stack/walk.h"

#ifdef UNWIND_X86_64

/* perf's order is ax, bx, cx, dx, si, di, bp, sp, ip, then the flags and segments, then r8 to r15. */
static const uint8_t perf_order[UNWIND_REGISTERS] = { 0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15 };

uint64_t registers_perf_mask(void)
{
	return 0xff01ff;
}

static size_t number_of_perf_register(size_t position)
{
	return perf_order[position];
}

void registers_from_ptrace(const struct user_regs_struct *user, struct unwind_registers *out)
{
	*out = (struct unwind_registers){ { user->rax, user->rdx, user->rcx, user->rbx, user->rsi, user->rdi, user->rbp,
					    user->rsp, user->r8, user->r9, user->r10, user->r11, user->r12, user->r13,
					    user->r14, user->r15, user->rip } };
}

#else

uint64_t registers_perf_mask(void)
{
	return ((uint64_t)1 << UNWIND_REGISTERS) - 1;
}

static size_t number_of_perf_register(size_t position)
{
	return position;
}

void registers_from_ptrace(const struct user_regs_struct *user, struct unwind_registers *out)
{
	memcpy(out->value, user->regs, sizeof(user->regs));
	out->value[UNWIND_SP] = user->sp;
	out->value[UNWIND_PC] = user->pc;
}

#endif

bool registers_from_perf(struct reader *sample, uint64_t *abi, struct unwind_registers *out)
{
	*out = (struct unwind_registers){ 0 };
	if (!read_u64(sample, abi))
		return false;
	for (size_t i = 0; *abi != PERF_SAMPLE_REGS_ABI_NONE && i < UNWIND_REGISTERS; i++)
		if (!read_u64(sample, &out->value[number_of_perf_register(i)]))
			return false;
	return true;
}
