/*
 * The intermediate form of one clause: three-address code on 64-bit virtual registers.
 *
 * D has no loops, so every jump goes forward. That keeps the rest simple: a register is live from its first write to
 * its last read, and the builder knows at each point whether the code can be reached. It folds constants and drops
 * unreachable code as it goes, because the verifier refuses both a constant division by zero and dead instructions.
 */
#pragma once

#include "base/vec.h"

/* A constant, or a virtual register. */
struct ir_value {
	uint32_t reg; /* 0 for a constant. */
	int64_t constant;
};

/* Registers that every function has. */
enum { IR_NO_REGISTER, IR_FRAME_REGISTER, IR_FIRST_REGISTER };

/* A pointer to the firing's scratch memory. */
#define IR_FRAME ((struct ir_value){ .reg = IR_FRAME_REGISTER })

enum ir_operator { IR_ADD, IR_SUB, IR_MUL, IR_UDIV, IR_UMOD, IR_AND, IR_OR, IR_XOR, IR_SHL, IR_SHR, IR_SAR };

/* Each condition is next to its opposite, so that flipping the low bit negates it. */
enum ir_condition { IR_EQ, IR_NE, IR_ULT, IR_UGE, IR_UGT, IR_ULE, IR_SLT, IR_SGE, IR_SGT, IR_SLE };

enum ir_opcode {
	IR_INPUT,   /* result = what the code before the function left in r1 */
	IR_CONTEXT, /* result = the program's context */
	IR_MOVE,    /* result = a */
	IR_BINARY,  /* result = a `operation` b */
	IR_EXTEND,  /* result = the low `size` bytes of a, extended */
	IR_SWAP,    /* result = the low `size` bytes of a, reversed */
	IR_LOAD,    /* result = `size` bytes at a + offset */
	IR_STORE,   /* `size` bytes at a + offset = b */
	IR_LINKED,  /* result = link symbol `name` + offset */
	IR_INDEX,   /* result = link symbol `name` + (a & link symbol `mask`) */
	IR_CALL,    /* result = function `name`, else helper `offset`, of the arguments */
	IR_BRANCH,  /* if a `condition` b, in their low `size` bytes, go to `label` */
	IR_JUMP,
	IR_LABEL,
};

enum { IR_MAX_OPERANDS = 5 };

typedef uint32_t ir_label;

struct ir_instruction {
	enum ir_opcode opcode;
	enum ir_operator operation;
	enum ir_condition condition;
	uint8_t size;
	bool is_signed;
	uint8_t operand_count;
	uint32_t result;
	ir_label label;
	int32_t offset;
	const char *name;
	const char *mask;
	struct ir_value operands[IR_MAX_OPERANDS];
};

enum ir_class {
	IR_NUMBER,
	/* The verifier tracks pointers through registers and the stack alone, so they are not spilled to the frame. */
	IR_POINTER,
	/*
	 * A number that branches agree on. It always lives in the frame, where the verifier forgets it. Otherwise the
	 * verifier could follow each branch's value separately, in time exponential in their number.
	 */
	IR_MERGED,
};

struct ir_label_state {
	bool is_used;
	unsigned facts; /* Those that all jumps to it have. */
};

struct ir_function {
	VEC(struct ir_instruction) instructions;
	VEC(enum ir_class) registers;
	VEC(struct ir_label_state) labels;
	bool unreachable;
	/* Bits for the builder to set. One lasts for as long as every path to the present place has set it. */
	unsigned facts;
	/* The latest IR_LINKED, while no label or call has come after it. */
	struct ir_instruction linked;
};

void ir_init(struct ir_function *ir);
void ir_deinit(struct ir_function *ir);

static inline struct ir_value ir_constant(int64_t constant)
{
	return (struct ir_value){ .constant = constant };
}

static inline bool ir_is_constant(struct ir_value value)
{
	return value.reg == IR_NO_REGISTER;
}

static inline enum ir_condition ir_negate(enum ir_condition condition)
{
	return condition ^ 1;
}

/* A register for ir_assign(), which is how branches agree on a result. All others are written once. */
struct ir_value ir_variable(struct ir_function *ir);
/* The same for values of which the verifier knows nothing anyway. It may be kept in a machine register. */
struct ir_value ir_unknown_variable(struct ir_function *ir);
void ir_assign(struct ir_function *ir, struct ir_value variable, struct ir_value value);

struct ir_value ir_input(struct ir_function *ir);
struct ir_value ir_context(struct ir_function *ir);
/* The result is a pointer if `a` is. */
struct ir_value ir_binary(struct ir_function *ir, enum ir_operator operation, struct ir_value a, struct ir_value b);
struct ir_value ir_add_constant(struct ir_function *ir, struct ir_value a, int64_t constant);
struct ir_value ir_extend(struct ir_function *ir, struct ir_value value, unsigned size, bool is_signed);
struct ir_value ir_swap(struct ir_function *ir, struct ir_value value, unsigned size);
struct ir_value ir_load(struct ir_function *ir, struct ir_value pointer, int32_t offset, unsigned size);
void ir_store(struct ir_function *ir, struct ir_value pointer, int32_t offset, unsigned size, struct ir_value value);
struct ir_value ir_linked(struct ir_function *ir, enum ir_class class, const char *name, int32_t offset);
/* One instruction, since a masked number that was spilled would come back without its bounds. */
struct ir_value ir_index(struct ir_function *ir, const char *name, const char *mask, struct ir_value offset);

struct ir_arguments {
	size_t count;
	struct ir_value values[IR_MAX_OPERANDS];
};

#define IR_ARGUMENTS(...)                                                                                              \
	((struct ir_arguments){ sizeof((struct ir_value[]){ __VA_ARGS__ }) / sizeof(struct ir_value), { __VA_ARGS__ } })
#define IR_NO_ARGUMENTS ((struct ir_arguments){ 0 })

struct ir_value ir_call(struct ir_function *ir, const char *name, struct ir_arguments arguments);
struct ir_value ir_helper(struct ir_function *ir, enum ir_class class, int helper, struct ir_arguments arguments);

ir_label ir_new_label(struct ir_function *ir);
void ir_branch(struct ir_function *ir, enum ir_condition condition, struct ir_value a, struct ir_value b,
	       ir_label label);
void ir_jump(struct ir_function *ir, ir_label label);
/* After every jump to the label. */
void ir_place(struct ir_function *ir, ir_label label);
