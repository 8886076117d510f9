/* Telling from a function's first instructions whether it has a frame, and whether it keeps a frame pointer. */
#include "command/doctor/binary.h"

enum prologue { PROLOGUE_NONE, PROLOGUE_STACK, PROLOGUE_FRAME_POINTER };

/* Compilers schedule other work into a prologue. */
enum { PROLOGUE_SIZE = 64 };

static bool starts_with(struct reader code, const char *bytes)
{
	return reader_left(&code) >= strlen(bytes) && memcmp(code.at, bytes, strlen(bytes)) == 0;
}

static bool prologue_has(struct reader code, const char *bytes)
{
	return memmem(code.at, MIN(reader_left(&code), PROLOGUE_SIZE), bytes, strlen(bytes));
}

/* Nothing is decoded, so patterns that are too short to be told from chance count only at the very start. */
static enum prologue x86_64_prologue(struct reader code)
{
	static const char endbr64[] = "\xf3\x0f\x1e\xfa", push_rbp[] = "\x55", mov_rsp_to_rbp[] = "\x48\x89\xe5";
	static const char *const pushes[] = {
		push_rbp, "\x50", "\x53", "\x41\x54", "\x41\x55", "\x41\x56", "\x41\x57"
	};
	static const char sub_byte_from_rsp[] = "\x48\x83\xec", sub_word_from_rsp[] = "\x48\x81\xec";
	if (starts_with(code, endbr64))
		code.at += strlen(endbr64);
	if (prologue_has(code, push_rbp) && prologue_has(code, mov_rsp_to_rbp))
		return PROLOGUE_FRAME_POINTER;
	bool uses_stack = prologue_has(code, sub_byte_from_rsp) || prologue_has(code, sub_word_from_rsp);
	for (size_t i = 0; i < ARRAY_LEN(pushes); i++)
		uses_stack |= starts_with(code, pushes[i]);
	return uses_stack ? PROLOGUE_STACK : PROLOGUE_NONE;
}

/* Instructions have one size here, so the whole function can be searched. One that calls nothing needs no frame. */
static enum prologue arm64_prologue(struct reader code)
{
	enum prologue prologue = PROLOGUE_NONE;
	for (uint32_t instruction; read_u32(&code, &instruction);) {
		if ((instruction & 0xffc003ff) == 0x910003fd) /* add x29, sp, #N */
			return PROLOGUE_FRAME_POINTER;
		if ((instruction & 0xfc000000) == 0x94000000 || (instruction & 0xfffffc1f) == 0xd63f0000) /* bl, blr */
			prologue = PROLOGUE_STACK;
	}
	return prologue;
}

void binary_count_prologue(struct binary *binary, bool is_arm64, struct reader code)
{
	enum prologue prologue = is_arm64 ? arm64_prologue(code) : x86_64_prologue(code);
	binary->frame_pointers.whole += prologue != PROLOGUE_NONE;
	binary->frame_pointers.part += prologue == PROLOGUE_FRAME_POINTER;
}
