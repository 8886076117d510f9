/* The current thread as it is at the place that a site stands for. Not for a SITE_USDT. */
#pragma once

#include "provider/registers.h"

#include "abi/user_site.h"

INLINE u64 shifted_pc(const struct user_site *site)
{
	const volatile u64 *registers = (const volatile void *)user_registers(bpf_get_current_task_btf());
	return registers[PC_REGISTER] + site->shift.pc;
}

INLINE u64 shifted_sp(const struct user_site *site)
{
	const volatile u64 *registers = (const volatile void *)user_registers(bpf_get_current_task_btf());
	const u64 sp = registers[SP_REGISTER], fp = registers[X86_RBP];
	return (site->shift.is_sp_from_fp ? fp : sp) + site->shift.sp;
}
