/*
 * Memory that D pointers reach. A pointer is a real address, also when it points to D's own memory, so every load is
 * the same checked read. A store is allowed only into global variables and the firing's own frame.
 */
#include "d/d.h"

enum { PAGE_SIZE = 4096, EFAULT = 14 };

NOINLINE u64 memory_copy(u64 to, u64 from, u64 size)
{
	return bpf_probe_read_kernel(memory_at(to), copy_size(size), memory_at(from));
}

NOINLINE u64 memory_zero(u64 to, u64 size)
{
	return memory_copy(to, CONSTANT(zeros_offset), size);
}

NOINLINE u64 memory_address(u64 firing, u64 offset)
{
	volatile u64 *laundry = &firing_at(firing)->laundry;
	*laundry = (u64)MAP_VALUE(char, memory);
	return *laundry + offset;
}

INLINE bool is_within(u64 offset, u64 size, u64 start, u64 end)
{
	return offset >= start && offset <= end && size <= end - offset;
}

/* The offset of memory that D may write to, or 0 after a fault. */
NOINLINE u64 writable_offset(u64 firing, u64 address, u64 size)
{
	u64 offset = address - memory_address(firing, 0);
	u64 scratch = firing + CONSTANT(scratch_offset);
	if (is_within(offset, size, sizeof(struct control), CONSTANT(globals_end)) ||
	    is_within(offset, size, firing + sizeof(struct firing), firing + CONSTANT(token_offset)) ||
	    is_within(offset, size, scratch, scratch + firing_at(firing)->allocated))
		return offset;
	return fault(firing, FAULT_BADADDR, address);
}

NOINLINE u64 read_kernel(u64 firing, u64 to, u64 address, u64 size)
{
	if (bpf_probe_read_kernel(memory_at(to), copy_size(size), (const void *)address))
		fault(firing, FAULT_BADADDR, address);
	return 0;
}

NOINLINE u64 read_kernel_string(u64 firing, u64 to, u64 address, u64 limit)
{
	if (bpf_probe_read_kernel_str(memory_at(to), at_most(limit, STRSIZE - 1) + 1, (const void *)address) < 0)
		fault(firing, FAULT_BADADDR, address);
	return 0;
}

/* Brings absent pages in, where the program may sleep. The consumer does not wait for a firing that does. */
INLINE long read_user_patiently(u64 firing, void *to, u64 size, u64 address)
{
	if (!CONSTANT(sleepable))
		return -EFAULT;
	u64 *lease = &firing_at(firing)->lease;
	__sync_fetch_and_add(lease, LEASE_ASLEEP);
	long result = bpf_copy_from_user(to, size, (const void *)address);
	__sync_fetch_and_add(lease, -LEASE_ASLEEP);
	return result;
}

NOINLINE u64 read_user(u64 firing, u64 to, u64 address, u64 size)
{
	size = copy_size(size);
	if (bpf_probe_read_user(memory_at(to), size, (const void *)address) &&
	    read_user_patiently(firing, memory_at(to), size, address))
		fault(firing, FAULT_BADADDR, address);
	return 0;
}

struct user_string {
	u64 firing;
	u64 to;
	u64 address;
	u64 size;
	s64 result;
};

LOOP_BODY(bring_in_page, u64 page, struct user_string *string)
{
	u64 address = page ? (string->address & -(u64)PAGE_SIZE) + page * PAGE_SIZE : string->address;
	if (read_user_patiently(string->firing, memory_at(string->to), 1, address))
		return LOOP_STOP;
	string->result =
		bpf_probe_read_user_str(memory_at(string->to), copy_size(string->size), (const void *)string->address);
	return string->result < 0 ? LOOP_NEXT : LOOP_STOP;
}

/* Returns the size with its NUL, or a negative number. For an empty string, older kernels give 0. */
INLINE s64 try_user_string(u64 firing, u64 to, u64 address, u64 limit)
{
	u64 size = copy_size(at_most(limit, STRSIZE - 1) + 1);
	s64 result = bpf_probe_read_user_str(memory_at(to), size, (const void *)address);
	if (result < 0 && CONSTANT(sleepable)) {
		struct user_string string = { firing, to, address, size, result };
		LOOP(size / PAGE_SIZE + 2, bring_in_page, &string);
		result = string.result;
	}
	return result;
}

NOINLINE u64 read_user_string(u64 firing, u64 to, u64 address, u64 limit)
{
	return try_user_string(firing, to, address, limit) < 0 ? fault(firing, FAULT_BADADDR, address) : 0;
}

NOINLINE s64 d_ustrlen(u64 firing, u64 room, u64 address)
{
	s64 size = try_user_string(firing, room, address, STRSIZE);
	return size < 0 ? -1 : size ? size - 1 : 0;
}

/* Returns an offset, or 0 after a fault. The memory lasts as long as the firing. */
INLINE u64 allocate(u64 offset, u64 size)
{
	struct firing *firing = firing_at(offset);
	u64 used = firing->allocated;
	if (size > CONSTANT(scratch_size) - used)
		return fault(offset, FAULT_NOSCRATCH, 0);
	firing->allocated = used + ((size + 7) & ~7ULL);
	return offset + CONSTANT(scratch_offset) + used;
}

NOINLINE u64 d_alloca(u64 firing, u64 size)
{
	u64 memory = allocate(firing, size);
	if (memory)
		memory_zero(memory, size);
	return memory_address(firing, memory);
}

/* A NUL follows the copy, so that stringof() of it ends there. */
NOINLINE u64 d_copyin(u64 firing, u64 address, u64 size)
{
	u64 memory = allocate(firing, at_most(size, UINT32_MAX) + 1);
	if (memory) {
		read_user(firing, memory, address, size);
		*byte_at(memory + size) = '\0';
	}
	return memory_address(firing, memory);
}

NOINLINE u64 d_copyinto(u64 firing, u64 address, u64 size, u64 destination)
{
	u64 to = writable_offset(firing, destination, size);
	return to ? read_user(firing, to, address, size) : 0;
}

NOINLINE u64 d_bcopy(u64 firing, u64 source, u64 destination, u64 size)
{
	u64 to = writable_offset(firing, destination, size);
	return to ? read_kernel(firing, to, source, size) : 0;
}
