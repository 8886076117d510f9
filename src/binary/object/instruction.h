/* Decoding x86-64 and arm64 code, as far as placing probes and deducing unwind rules need. */
#pragma once

#include "abi/user_site.h"
#include "base/reader.h"

enum flow {
	FLOW_ONWARD, /* Also a call, and a jump through a table that is marked as one. */
	FLOW_RETURN,
	FLOW_JUMP,	    /* To `target`, if `condition` holds. */
	FLOW_INDIRECT_JUMP, /* To the value of `condition.operand`. */
};

/* The registers that unwinding follows. TRACK_OTHER stands for all the rest. Only arm64 has a link register. */
enum tracked { TRACK_SP, TRACK_FP, TRACK_LR, TRACK_OTHER };

enum effect_kind {
	EFFECT_SET,   /* subject = base + offset */
	EFFECT_LOAD,  /* subject = *(base + offset) */
	EFFECT_STORE, /* *(base + offset) = subject */
};

struct effect {
	enum effect_kind kind : 8;
	enum tracked subject : 8;
	enum tracked base : 8;
	int64_t offset;
};

struct instruction {
	uint64_t address;
	uint8_t size;
	enum flow flow;
	uint64_t target;
	struct condition condition;

	uint64_t reference;   /* An address in the file that it computes or reads, or 0. */
	bool reads_reference; /* So what is there is data. */

	const char *refusal; /* Why a uprobe cannot go here, or NULL. */
	/* It is refused, but changes no memory except an atomic global, and of the integer registers only these: */
	bool can_be_passed;
	uint32_t changed_registers;
	bool keeps_result; /* It is refused, but runs on, and leaves a call's result and the stack pointer alone. */
	bool is_emulated;  /* A uprobe on it needs no single step. */
	bool is_nop;
	bool is_atomic; /* It reads and writes memory in one step. Only x86-64 says. */

	/* These all have FLOW_ONWARD. */
	bool is_call; /* Of `target`, unless that is 0. */
	bool is_system_call;
	bool is_switch;	 /* A jump through a table that is marked as one. */
	bool is_halt;	 /* A trap after which nothing runs. */
	bool is_padding; /* What goes between functions. */

	bool is_unlikely; /* Programs have no use for it, so these bytes are probably data. */

	/* It leaves the frame as a return does: it jumps through a fixed pointer, or ends a stub of the PLT. */
	bool is_tail_call;
	uint8_t effect_count; /* 0 unless the decoder `wants_effects`. What a callee does is not among them. */
	struct effect effects[3];
};

/* Set the first three fields, then call decode_next() until it fails. */
struct decoder {
	uint16_t machine; /* EM_ */
	uint64_t address; /* Of the next instruction. */
	struct reader code;
	bool wants_effects; /* On x86-64 they take as long again. */

	/* arm64 spreads these over several instructions. */
	uint64_t pages[32];
	bool is_in_exclusive;
};

/* Fails at the end of the code, and at bytes that are no instruction. */
MUST_USE bool decode_next(struct decoder *decoder, struct instruction *out);

/* Whether the bytes before `code.at` can be a call. */
bool instruction_follows_call(uint16_t machine, struct reader code);

/* Whether the instruction after it cannot run next. */
static inline bool instruction_ends_flow(const struct instruction *instruction)
{
	return instruction->is_halt || instruction->is_switch ||
	       (instruction->flow != FLOW_ONWARD && instruction->condition.kind == CONDITION_ALWAYS);
}

/* For decode_next(). They fill in all but the address, and move nothing. */
MUST_USE bool decode_x86(const struct decoder *decoder, struct instruction *out);
MUST_USE bool decode_arm64(struct decoder *decoder, struct instruction *out);

static inline void instruction_add_effect(struct instruction *out, enum effect_kind kind, enum tracked subject,
					  enum tracked base, int64_t offset)
{
	if (subject != TRACK_OTHER && out->effect_count < ARRAY_LEN(out->effects))
		out->effects[out->effect_count++] =
			(struct effect){ .kind = kind, .subject = subject, .base = base, .offset = offset };
}

static inline struct operand operand_of_register(uint8_t number, int8_t size)
{
	return (struct operand){ .base = number, .index = NO_REGISTER, .index_size = 8, .size = size };
}

/* Whether it can lead to any instruction of its function. */
static inline bool instruction_is_blind_jump(const struct instruction *instruction)
{
	return instruction->is_switch || (instruction->flow == FLOW_INDIRECT_JUMP && !instruction->is_tail_call);
}

/* Whether it has more than one way on. */
static inline bool instruction_is_branch(const struct instruction *instruction)
{
	return instruction_is_blind_jump(instruction) ||
	       (instruction->flow == FLOW_JUMP && instruction->condition.kind != CONDITION_ALWAYS);
}
