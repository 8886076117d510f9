#include "binary/unwind/idioms.h"

#ifdef __x86_64__

static bool starts_with(struct reader code, const char *bytes, size_t size)
{
	return reader_left(&code) >= size && memcmp(code.at, bytes, size) == 0;
}

#define STARTS_WITH(code, bytes) starts_with(code, bytes, sizeof(bytes) - 1)

/* Moves back over an instruction sequence that starts with `bytes`, if one of that `size` is there. */
static bool step_back(struct reader *code, const char *bytes, size_t known, size_t size)
{
	struct reader before = *code;
	if (!reader_seek(&before, reader_offset(code) - size) || !starts_with(before, bytes, known))
		return false;
	*code = before;
	return true;
}

#define STEP_BACK(code, bytes, size) step_back(code, bytes, sizeof(bytes) - 1, size)

bool code_follows_clone(struct reader code)
{
	/* mov $56 (or $435), %eax; syscall. In glibc both threads then run test %rax, %rax; jl; je. */
	if (!STEP_BACK(&code, "\x48\x85\xc0\x7c", 5))
		STEP_BACK(&code, "\x48\x85\xc0", 3);
	return STEP_BACK(&code, "\xb8\x38\0\0\0\x0f\x05", 7) || STEP_BACK(&code, "\xb8\xb3\x01\0\0\x0f\x05", 7);
}

bool code_returns_from_signal(struct reader code)
{
	/* mov $15, %rax (or %eax); syscall */
	return STARTS_WITH(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05") || STARTS_WITH(code, "\xb8\x0f\0\0\0\x0f\x05");
}

bool code_ends_context(struct reader code)
{
	/* Perhaps endbr64; mov %rbx, %rsp; mov (%rsp), %rdi */
	return STARTS_WITH(code, "\x48\x89\xdc\x48\x8b\x3c\x24") ||
	       STARTS_WITH(code, "\xf3\x0f\x1e\xfa\x48\x89\xdc\x48\x8b\x3c\x24");
}

size_t code_size_of_cgo_call(struct reader code)
{
	/* mov %rbx, %rcx; call *%rax */
	return STARTS_WITH(code, "\x48\x89\xd9\xff\xd0") ? 5 : 0;
}

bool code_drops_go_frame_pointer(UNUSED struct reader code)
{
	return false;
}

#else

bool code_follows_clone(struct reader code)
{
	/* mov x8, #220 (or #435); svc #0; and then cmp x0, #0, which tells this from a fork() */
	uint32_t words[3];
	return reader_seek(&code, reader_offset(&code) - 8) && read_bytes(&code, sizeof(words), words) &&
	       (words[0] == 0xd2801b88 || words[0] == 0xd2803668) && words[1] == 0xd4000001 && words[2] == 0xf100001f;
}

bool code_returns_from_signal(struct reader code)
{
	/* mov x8, #139; svc #0 */
	uint32_t first, second;
	return read_u32(&code, &first) && read_u32(&code, &second) && first == 0xd2801168 && second == 0xd4000001;
}

bool code_ends_context(struct reader code)
{
	/* Perhaps a hint (nop or bti); mov x0, x19; cbnz x0 */
	uint32_t words[3];
	if (!read_bytes(&code, sizeof(words), words))
		return false;
	const uint32_t *body = words + ((words[0] & 0xfffff01f) == 0xd503201f);
	return body[0] == 0xaa1303e0 && (body[1] & 0xff00001f) == 0xb5000000;
}

static bool is_indirect_call(uint32_t word)
{
	return (word & 0xfffffc1f) == 0xd63f0000;
}

size_t code_size_of_cgo_call(struct reader code)
{
	uint32_t word;
	return read_u32(&code, &word) && is_indirect_call(word) ? sizeof(word) : 0;
}

bool code_drops_go_frame_pointer(struct reader code)
{
	/* ldr x29, [x28, #N] */
	for (uint32_t word; read_u32(&code, &word) && !is_indirect_call(word);)
		if ((word & 0xffc003ff) == 0xf940039d)
			return true;
	return false;
}

#endif
