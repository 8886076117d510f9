/* What one instruction does to the flow of control, and to the three registers that unwinding follows. */
#pragma once

#include "base/reader.h"

enum flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_BRANCH, /* To `target`, or to the next instruction. */
	FLOW_JUMP,   /* To `target`. */
	FLOW_RETURN, /* Also a tail call through a fixed pointer, which leaves the frame just as a return does. */
	FLOW_LOST,   /* A computed jump, or a trap. */
};

/* TRACK_OTHER stands for all the rest. Only arm64 has a link register. */
enum tracked { TRACK_SP, TRACK_FP, TRACK_LR, TRACK_OTHER };

struct effect {
	enum {
		EFFECT_SET,   /* subject = base + offset */
		EFFECT_LOAD,  /* subject = *(base + offset) */
		EFFECT_STORE, /* *(base + offset) = subject */
	} kind;
	enum tracked subject;
	enum tracked base;
	int64_t offset;
};

struct instruction {
	unsigned length;
	enum flow flow;
	uint64_t target;
	bool is_padding;
	unsigned effect_count;
	struct effect effects[4];
};

static inline void instruction_add(struct instruction *instruction, struct effect effect)
{
	if (instruction->effect_count < ARRAY_LEN(instruction->effects))
		instruction->effects[instruction->effect_count++] = effect;
}

/* These are for the host's architecture. `code` is at `address`. */
MUST_USE bool instruction_decode(struct reader code, uint64_t address, struct instruction *out);
/* Whether the bytes before `code.at` can be a call. */
bool instruction_follows_call(struct reader code);
/* Whether they are the system call that starts a thread. */
bool instruction_follows_clone(struct reader code);
/* Whether `code` is the trampoline that makes the rt_sigreturn system call. */
bool instruction_returns_from_signal(struct reader code);
/* Whether `code` is glibc's __start_context, which a coroutine returns to. */
bool instruction_ends_context(struct reader code);
