/* How an instruction moves values between registers and memory, in the same terms for x86-64 and arm64. */
#pragma once

#include "binary/object/elf.h"
#include "binary/object/instruction.h"

/* The integer registers have the numbers of abi/user_site.h. */
enum { FIRST_VECTOR = 32, MOVE_REGISTERS = 64 };

enum move_kind {
	MOVE_SET,    /* subject = base + offset, or with NO_REGISTER, offset */
	MOVE_CHOOSE, /* subject = base or other, either of which may be NO_REGISTER, for 0 */
	MOVE_LOAD,   /* subject = the `size` bytes at base + offset */
	MOVE_STORE,  /* The reverse. With NO_REGISTER as the subject, of something else. */
	MOVE_COPY,   /* From where `base` points to where `subject` does: `other` counts the items of `size` bytes. */
	MOVE_TEST,   /* The subject is compared with 0. */

	/* Atomic ones, on the word at base + offset. */
	MOVE_SWAP,  /* It becomes the subject, if it is as expected. */
	MOVE_CLEAR, /* It loses the bits of the subject, or with NO_REGISTER, of `other`. */
	MOVE_ADD,
};

struct move {
	enum move_kind kind;
	uint8_t subject;
	uint8_t base;
	uint8_t other;
	uint8_t size;
	int64_t offset;
};

/* All of them read the registers as they were before the instruction. What a callee does is not among them. */
struct moves {
	uint64_t changed; /* A bit for each register. Those that no move explains are lost. */
	bool sets_flags;
	bool repeats; /* A probe on it would fire for each round. */
	uint8_t count;
	struct move items[3];
};

struct machine_moves {
	/* `code` starts with the instruction. */
	struct moves (*describe)(const struct instruction *instruction, struct reader code);
	uint8_t sp;
	uint8_t fp;
	uint8_t result;
	uint8_t arguments[3];
	uint64_t kept_by_calls;
};

extern const struct machine_moves x86_moves, arm64_moves;

static inline const struct machine_moves *moves_of(const struct elf_file *file)
{
	return file->machine == EM_AARCH64 ? &arm64_moves : &x86_moves;
}

static inline struct moves moves_at(const struct elf_file *file, const struct instruction *instruction)
{
	struct reader code;
	return elf_bytes_at(file, instruction->address, &code) ? moves_of(file)->describe(instruction, code)
							       : (struct moves){ .changed = UINT64_MAX };
}

static inline uint64_t register_bit(uint8_t number)
{
	return number < MOVE_REGISTERS ? 1ULL << number : 0;
}

static inline void moves_add(struct moves *moves, struct move move)
{
	if (moves->count < ARRAY_LEN(moves->items))
		moves->items[moves->count++] = move;
}
