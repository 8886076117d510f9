/*
 * What every file of the BPF runtime starts with.
 *
 * The runtime is linked by src/bpfgen, not by libbpf, so it has no sections, map definitions, global data or string
 * literals. Maps and settings come through the link symbols below.
 *
 * How a function is verified follows from its signature. One that is not `static`, and whose arguments and result are
 * all integers, is verified once, on its own, for all arguments. Any other is verified again at each call. So give big
 * or looping functions integer arguments, and pass memory as an offset into a map.
 *
 * No bound that the verifier needs is left to clang, which drops or rewrites a test that it can prove. An index or a
 * size goes through at_most(), or is pinned() and then masked. A loop whose counter has both a constant limit and a
 * variable one tests it pinned() against the constant. Long loops are in loop.h.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;

#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define UNUSED __attribute__((unused))

/* Volatile, so that it is loaded where it is used: there the linker folds it in, and no register is spent on it. */
#define LINKED(type, name)                                                                                             \
	({                                                                                                             \
		type linked_;                                                                                          \
		asm volatile("%0 = " name " ll" : "=r"(linked_));                                                      \
		linked_;                                                                                               \
	})

#define CONSTANT(name) LINKED(u64, #name)
/* A constant that chooses between branches. */
#define SETTING(name) (CONSTANT(name) != 0)
/* A map, for the helpers. */
#define MAP(name) LINKED(void *, #name)
/* The element of a one-element array, with no lookup. */
#define MAP_VALUE(type, name) ((type *)never_null(LINKED(void *, #name)))

/*
 * A place in such an element, at `offset` masked by the link symbol `mask` and aligned. It is one piece of assembly,
 * which clang can use again for the same offset.
 */
#define MAP_PLACE(name, mask, alignment, offset)                                                                       \
	({                                                                                                             \
		void *place_;                                                                                          \
		u64 masked_;                                                                                           \
		asm("%1 = " #mask " ll\n%1 &= %3\n%1 &= %2\n%0 = " #name " ll\n%0 += %1"                               \
		    : "=r"(place_), "=&r"(masked_)                                                                     \
		    : "r"((u64)(offset)), "i"(-(alignment)));                                                          \
		never_null(place_);                                                                                    \
	})

/*
 * The offset of a member in the running kernel, from BTF. `member` may be a path, such as se.sum_exec_runtime, and
 * anonymous structs and unions need no name. A missing member fails the link, except with the OPTIONAL form.
 */
#define KERNEL_OFFSET(structure, member) LINKED(u64, "offsetof." #structure "." #member)
#define KERNEL_OFFSET_OPTIONAL(structure, member) LINKED(u64, "offsetof_optional." #structure "." #member)
#define KERNEL_SIZE(structure) LINKED(u64, "sizeof." #structure)
#define NO_SUCH_MEMBER UINT64_MAX

/* Reads kernel memory. A fault gives 0. */
#define KERNEL_READ(type, address)                                                                                     \
	({                                                                                                             \
		type read_;                                                                                            \
		bpf_probe_read_kernel(&read_, sizeof(read_), (const void *)(address));                                 \
		read_;                                                                                                 \
	})
#define KERNEL_MEMBER(type, address, structure, member)                                                                \
	KERNEL_READ(type, (u64)(address) + KERNEL_OFFSET(structure, member))

INLINE void *never_null(void *pointer)
{
	__builtin_assume(pointer != NULL);
	return pointer;
}

/* Hides a value from clang, which would otherwise move or drop the bounds checks that the verifier needs to see. */
INLINE u64 pinned(u64 value)
{
	asm volatile("" : "+r"(value));
	return value;
}

/* In assembly, so that the register that is tested is the one that is used. It costs no branch if the bound is known.
 */
INLINE u64 at_most(u64 value, u64 limit)
{
	asm("if %0 <= %1 goto +1\n%0 = %1" : "+r"(value) : "r"(limit));
	return value;
}

/* Hides a value from the verifier too: a plain number, of which it knows nothing. */
u64 opaque(u64 value);
