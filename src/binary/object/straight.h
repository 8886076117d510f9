/* What a straight run of x86-64 instructions does, in terms of the registers and the stack as they were before it. */
#pragma once

#include "binary/object/instruction.h"

enum access {
	ACCESS_STORE = 1 << 0,	       /* Of any kind. */
	ACCESS_GLOBAL_STORE = 1 << 1,  /* To a fixed place in the module. */
	ACCESS_POINTER_STORE = 1 << 2, /* Not to that, nor to the stack or the thread's own variables. */
	ACCESS_MAY_TRAP = 1 << 3,      /* A load or store through a pointer, or floating-point arithmetic. */
};

enum { X86_REGISTERS = X86_RSP + 1 };

/* The fields are for reading. */
struct straight {
	uint64_t start;
	uint8_t safe_base;
	unsigned accesses;
	struct operand values[X86_REGISTERS]; /* One of size 0 is not known. The program counter is `start`. */
};

/* Memory at `safe_base`, such as a frame pointer, counts as the stack does. It may be NO_REGISTER. */
void straight_init(struct straight *run, uint64_t start, uint8_t safe_base);
/* Adds the instruction at `address`, whose bytes `code` starts with. False unless it is quick, and runs on. */
MUST_USE bool straight_add(struct straight *run, uint64_t address, struct reader code);

bool straight_keeps(const struct straight *run, uint8_t number);
/* Where the value that a register had before the run can be found after it. */
MUST_USE bool straight_find_old(const struct straight *run, uint8_t number, struct operand *out);
/* Whether a register is now what `base` was, plus a constant. */
MUST_USE bool straight_offset_from(const struct straight *run, uint8_t number, uint8_t base, int32_t *out);

/* Whether every kernel will put a uprobe on the instruction, and only step it. */
bool straight_is_ordinary(struct reader code);
