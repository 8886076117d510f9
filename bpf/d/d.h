/*
 * What the files that implement D share. Memory is passed between them as offsets: see src/abi/memory.h.
 *
 * Calls may nest eight deep. The entry function, clauses_run(), a part of a long script and the ERROR probe take four,
 * which leaves four for a subroutine or a stack walk, counting itself and the bodies of its loops.
 */
#pragma once

#include "abi/memory.h"
#include "d/firing.h"
#include "loop.h"
#include "provider/registers.h"

#define STRSIZE CONSTANT(strsize)

/* Pinned, or clang would make a truth value of the comparison, and then test that. */
#define SWAPS(place, seen, value) (pinned(__sync_val_compare_and_swap(place, seen, value)) == (seen))

INLINE volatile struct control *control(void)
{
	return MAP_VALUE(struct control, memory);
}

INLINE struct firing *firing_at(u64 offset)
{
	return aligned_memory_at(offset);
}

INLINE u8 *byte_at(u64 offset)
{
	return memory_at(offset);
}

INLINE u64 *word_at(u64 offset)
{
	return memory_at(offset);
}

/* Recent kernels inline the helper that gives the task, and not the one that gives its ids. */
INLINE u64 global_pid_of(struct task_struct *current)
{
	return TYPED_MEMBER(u32, current, task_struct, tgid);
}

/* The size of a copy, bounded for the verifier by the slack at the end of the memory map. */
INLINE u64 copy_size(u64 size)
{
	return at_most(size, CONSTANT(largest_copy));
}

/* Marks the lowest zero byte of a word, and perhaps some above it. */
INLINE u64 zero_bytes(u64 word)
{
	return (word - 0x0101010101010101ULL) & ~word & 0x8080808080808080ULL;
}

/* All ones in the bytes below the lowest zero byte. */
INLINE u64 before_zero(u64 zeros)
{
	return ((zeros & -zeros) >> 7) - 1;
}

/* Without the bytes that follow its first zero byte. `zeros` is what zero_bytes() has made of it. */
INLINE u64 up_to_zero(u64 word, u64 zeros)
{
	return word & (zeros ^ (zeros - 1));
}

/* The clause ends when the function returns. */
INLINE u64 fault(u64 firing, enum fault_kind kind, u64 value)
{
	firing_at(firing)->fault.kind = kind;
	firing_at(firing)->fault.value = value;
	return 0;
}

u64 count_drop(u64 kind);
/* `pressed` says that a buffer is filling, so that the consumer comes whatever its rates are. */
u64 wake_consumer(u64 pressed);
/* Sends `size` bytes that start with a record header. */
u64 ring_send(u64 record, u64 size);
/* Fills in the header of the running clause's record. */
u64 record_seal(u64 firing, u64 record, u64 size);

/* The kernel address of an offset. */
u64 memory_address(u64 firing, u64 offset);
u64 read_kernel(u64 firing, u64 to, u64 address, u64 size);
u64 memory_zero(u64 to, u64 size);
u64 memory_copy(u64 to, u64 from, u64 size);

u64 string_length(u64 string);
/* Copies at most `limit` characters, fewer than strsize, and a NUL. Returns how many characters. */
u64 string_copy_part(u64 to, u64 from, u64 limit);

enum scan { SCAN_FIRST = 0, SCAN_LAST = 1, SCAN_OTHER = 2 };
/* The index of the first or last of `size` bytes that is `byte`, or with SCAN_OTHER that is not. -1 for none. */
s64 string_scan(u64 string, u64 size, u64 byte, u64 how);

u64 bytes_differ(u64 a, u64 b, u64 size);
/* Writes the digits and a NUL, and returns the offset of the NUL. */
u64 write_number(u64 to, u64 value, u64 base);
s64 d_strtoll(u64 firing, u64 string, u64 base);

/* For results that are written without regard to strsize. Their room is never smaller than a number in binary. */
INLINE u64 string_cut_to_size(u64 string)
{
	*byte_at(string + STRSIZE - 1) = '\0';
	return 0;
}

INLINE u64 string_copy(u64 to, u64 from)
{
	return string_copy_part(to, from, STRSIZE);
}

INLINE u64 string_of_char(u64 to, u8 character)
{
	byte_at(to)[0] = character;
	byte_at(to)[1] = '\0';
	return 0;
}
