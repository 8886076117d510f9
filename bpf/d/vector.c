/* Lists in the process's memory, which D has no loops to go through: arguments, and the buffers of messages. */
#include "abi/record.h"
#include "d/d.h"

/* The kernel's UIO_MAXIOV, which bounds both the messages of a call and the buffers of a message. */
enum { MOST_VECTORS = 1024 };
/* Of struct iovec, struct msghdr and struct mmsghdr, in a 64-bit process. */
enum { IOV_LEN = 8, IOVEC_SIZE = 16, MSG_IOV = 16, MSG_IOVLEN = 24, MSG_LEN = 56, MMSGHDR_SIZE = 64 };
/* The pointers alone would fill the 6 MB that an exec may take. */
enum { MOST_ARGUMENTS = 1 << 20 };

struct buffers {
	u64 firing;
	u64 next_header;
	u64 headers_left;
	u64 next_buffer;
	u64 buffers_left;
	u64 bytes_left; /* Of this message. */
	u64 total;
};

INLINE u64 read_field(u64 firing, u64 address, u64 size)
{
	u64 value = 0;
	return bpf_probe_read_user(&value, size, (const void *)address) ? fault(firing, FAULT_BADADDR, address) : value;
}

INLINE void begin_message(struct buffers *walk, u64 header, u64 length)
{
	walk->next_buffer = read_field(walk->firing, header + MSG_IOV, sizeof(u64));
	walk->buffers_left = read_field(walk->firing, header + MSG_IOVLEN, sizeof(u64));
	walk->bytes_left = length;
}

LOOP_BODY(add_buffer, UNUSED u64 step, struct buffers *walk)
{
	if (walk->buffers_left && walk->bytes_left) {
		u64 size = read_field(walk->firing, walk->next_buffer + IOV_LEN, sizeof(u64));
		size = size < walk->bytes_left ? size : walk->bytes_left;
		walk->total += size;
		walk->bytes_left -= size;
		walk->next_buffer += IOVEC_SIZE;
		walk->buffers_left--;
		return LOOP_NEXT;
	}
	if (!walk->headers_left)
		return LOOP_STOP;
	begin_message(walk, walk->next_header, read_field(walk->firing, walk->next_header + MSG_LEN, sizeof(u32)));
	walk->next_header += MMSGHDR_SIZE;
	walk->headers_left--;
	return LOOP_NEXT;
}

NOINLINE u64 message_bytes(u64 firing, u64 header, u64 length)
{
	struct buffers walk = { .firing = firing };
	begin_message(&walk, header, length);
	LOOP(MOST_VECTORS, add_buffer, &walk);
	return walk.total;
}

NOINLINE u64 messages_bytes(u64 firing, u64 headers, u64 count)
{
	struct buffers walk = { .firing = firing, .next_header = headers, .headers_left = count };
	LOOP(MOST_VECTORS * (MOST_VECTORS + 1), add_buffer, &walk);
	return walk.total;
}

struct arguments {
	u64 list;
	u64 word_size;
	u64 to;
	u64 end;
	u64 omitted;
};

LOOP_BODY(pack_argument, u64 i, struct arguments *walk)
{
	u64 address = 0;
	long failed = bpf_probe_read_user(&address, at_most(walk->word_size, sizeof(address)),
					  (const void *)(walk->list + i * walk->word_size));
	if (!failed && !address)
		return LOOP_STOP;
	/* The least that one takes is its mark and a NUL. */
	if (walk->to + 2 > walk->end) {
		walk->omitted++;
		return failed ? LOOP_STOP : LOOP_NEXT;
	}
	/* One byte beyond the room tells an argument that just fits from one that does not. */
	u64 mark = walk->to, room = walk->end - mark - 1;
	s64 size = bpf_probe_read_user_str(memory_at(mark + 1), copy_size(room + 1), (const void *)address);
	*byte_at(mark) = size < 0 ? ARGUMENT_UNREADABLE : (u64)size > room ? ARGUMENT_CUT : ARGUMENT_WHOLE;
	/* Older kernels do not count the NUL of an empty string. */
	walk->to += 1 + (size <= 0 ? 1 : (u64)size > room ? room : (u64)size);
	*byte_at(walk->to - 1) = '\0';
	return failed ? LOOP_STOP : LOOP_NEXT;
}

/* Packs a struct argument_list with up to `room` bytes after it, and returns the offset after their padding. */
NOINLINE u64 arguments_pack(u64 to, u64 list, u64 room)
{
	u64 memory = KERNEL_MEMBER(u64, bpf_get_current_task(), task_struct, mm);
	u64 start = to + sizeof(struct argument_list);
	struct arguments walk = {
		.list = list,
		.word_size = KERNEL_MEMBER(u64, memory, mm_struct, task_size) >> 32 > 1 ? sizeof(u64) : sizeof(u32),
		.to = start,
		.end = start + room,
	};
	LOOP(list ? MOST_ARGUMENTS : 0, pack_argument, &walk);
	*(struct argument_list *)memory_at(to) =
		(struct argument_list){ .size = walk.to - start, .omitted = walk.omitted };
	return start + ((walk.to - start + 7) & ~7ULL);
}
