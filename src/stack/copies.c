#include "stack/copies.h"

#include <sys/uio.h>

#include "abi/long_nop.h"

static void propose_at(const struct mapping *anchor, uint64_t bias, const struct mapping *hole,
		       struct mapping_list *out)
{
	VEC_FOR (segment, &anchor->image->elf->segments) {
		uint64_t first = bias + segment->address;
		uint64_t start = MAX(first, hole->start), end = MIN(first + segment->file_size, hole->end);
		if (segment->type == PT_LOAD && segment->flags & PF_X && start < end)
			VEC_PUSH(out, { .start = start,
					.end = end,
					.offset = segment->offset + (start - first),
					.time = hole->time,
					.image = anchor->image,
					.origin = COPY_UNCHECKED });
	}
}

/* A page of the file can belong to two segments, so the anchor may leave a choice. */
void copies_propose(const struct mapping *anchor, const struct mapping *hole, struct mapping_list *out)
{
	uint64_t page = getpagesize(), previous = 1;
	VEC_FOR (segment, &anchor->image->elf->segments) {
		uint64_t bias = anchor->start - anchor->offset + segment->offset - segment->address;
		if (segment->type != PT_LOAD || anchor->offset < segment->offset / page * page ||
		    anchor->offset >= segment->offset + segment->file_size || bias == previous)
			continue;
		propose_at(anchor, bias, hole, out);
		previous = bias;
	}
}

/* A long nop that has had a uprobe keeps a call as its operand. */
static bool is_same_code(const uint8_t *copy, const uint8_t *original, size_t size)
{
	size_t from = 0;
	for (const uint8_t *nop; (nop = memmem(original + from, size - from, LONG_NOP, LONG_NOP_SIZE));
	     from = nop - original + LONG_NOP_SIZE) {
		if (memcmp(copy + from, original + from, nop - original + LONG_NOP_CALL_AT - from) != 0)
			return false;
	}
	return memcmp(copy + from, original + from, size - from) == 0;
}

bool copy_is_exact(pid_t pid, const struct mapping *copy)
{
	enum { BLOCK_SIZE = 64 << 10 };
	struct reader file = copy->image->elf->bytes, block;
	AUTO_FREE uint8_t *bytes = xmalloc(BLOCK_SIZE);
	if (!reader_seek(&file, copy->offset))
		return false;
	for (uint64_t at = copy->start; at < copy->end; at += BLOCK_SIZE) {
		size_t size = MIN(copy->end - at, BLOCK_SIZE);
		struct iovec ours = { .iov_base = bytes, .iov_len = size };
		struct iovec theirs = { .iov_base = (void *)at, .iov_len = size };
		if (!read_slice(&file, size, &block) ||
		    process_vm_readv(pid, &ours, 1, &theirs, 1, 0) != (ssize_t)size ||
		    !is_same_code(bytes, block.at, size))
			return false;
	}
	return true;
}
