/* Decoding x86-64 and arm64 code, as far as placing probes needs: boundaries, and where control goes next. */
#pragma once

#include "abi/user_site.h"
#include "base/reader.h"

enum flow {
	FLOW_ONWARD, /* Also a call, and a jump through a table that is marked as one. */
	FLOW_RETURN,
	FLOW_JUMP,	    /* To `target`, if `condition` holds. */
	FLOW_INDIRECT_JUMP, /* To the value of `condition.operand`. */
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
	bool can_be_passed;  /* It is refused, but changes no memory, and of the integer registers only these: */
	uint32_t changed_registers;
	bool is_nop;

	/* These all have FLOW_ONWARD. */
	bool is_call; /* Of `target`, unless that is 0. */
	bool is_system_call;
	bool is_switch;	 /* A jump through a table that is marked as one. */
	bool is_halt;	 /* A trap after which nothing runs. */
	bool is_padding; /* What goes between functions. */

	bool is_unlikely; /* Programs have no use for it, so these bytes are probably data. */
};

/* Set the first three fields, then call decode_next() until it fails. */
struct decoder {
	uint16_t machine; /* EM_ */
	uint64_t address; /* Of the next instruction. */
	struct reader code;

	/* arm64 spreads these over several instructions. */
	uint64_t pages[32];
	bool is_in_exclusive;
};

/* Fails at the end of the code, and at bytes that are no instruction. */
MUST_USE bool decode_next(struct decoder *decoder, struct instruction *out);

/* Whether the instruction after it cannot run next. */
static inline bool instruction_ends_flow(const struct instruction *instruction)
{
	return instruction->is_halt || instruction->is_switch ||
	       (instruction->flow != FLOW_ONWARD && instruction->condition.kind == CONDITION_ALWAYS);
}

/* For decode_next(). They fill in all but the address, and move nothing. */
MUST_USE bool decode_x86(const struct decoder *decoder, struct instruction *out);
MUST_USE bool decode_arm64(struct decoder *decoder, struct instruction *out);

static inline struct operand operand_of_register(uint8_t number, int8_t size)
{
	return (struct operand){ .base = number, .index = NO_REGISTER, .index_size = 8, .size = size };
}
