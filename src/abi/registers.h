/* The user registers that unwinding needs, numbered as DWARF numbers them. Shared with BPF code. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__) || defined(DOWSE_TARGET_x86_64)
#define UNWIND_X86_64 1
/* rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15, rip */
enum { UNWIND_FP = 6, UNWIND_SP = 7, UNWIND_RA = 16, UNWIND_PC = 16, UNWIND_REGISTERS = 17 };
#elif defined(__aarch64__) || defined(DOWSE_TARGET_aarch64)
#define UNWIND_ARM64 1
/* x0 to x30, sp, pc */
enum { UNWIND_FP = 29, UNWIND_RA = 30, UNWIND_SP = 31, UNWIND_PC = 32, UNWIND_REGISTERS = 33 };
#else
#error "dowse unwinds x86-64 and arm64 only"
#endif

/* The registers, besides fp, that a function keeps for its caller: rbx and r12 to r15, or x19 to x28. */
#ifdef UNWIND_X86_64
enum { KEPT_REGISTERS = 5 };
#define KEPT_REGISTER(index) ((index) ? 11 + (index) : 3)
#else
enum { KEPT_REGISTERS = 10 };
#define KEPT_REGISTER(index) (19 + (index))
#endif

struct unwind_registers {
	uint64_t value[UNWIND_REGISTERS];
};

#define UNWIND_INLINE static inline __attribute__((always_inline))

/* On arm64, pointer authentication keeps its signature in the bits above the address. */
UNWIND_INLINE uint64_t plain_address(uint64_t address)
{
#ifdef UNWIND_ARM64
	address &= (1ULL << 48) - 1;
#endif
	return address;
}

/* Where a signal frame has the description of the alternate stack and the registers, from the trampoline's sp. */
#ifdef UNWIND_X86_64
enum { SIGNAL_STACK_AT = 16, SIGNAL_REGISTERS_AT = 40 };

/* The order is r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip. BPF code has no arrays of constants. */
UNWIND_INLINE uint64_t signal_register_slot(uint64_t number)
{
	return number == UNWIND_PC ? 16 : 0x76543210fa89becdULL >> (4 * number) & 15;
}
#else
enum { SIGNAL_STACK_AT = 128 + 16, SIGNAL_REGISTERS_AT = 128 + 184 };

UNWIND_INLINE uint64_t signal_register_slot(uint64_t number)
{
	return number;
}
#endif
