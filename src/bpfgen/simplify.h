/* What link constants make of one function's code. Nothing moves: an instruction that is to go is only marked. */
#pragma once

#include "base/error.h"
#include "bpfgen/function.h"

struct code_run {
	struct bpf_insn *code;
	bool *is_kept;
	size_t count;
};

/* Fills in the link symbol, if any, of a 64-bit load that is reached. It is asked once for each. */
struct load_patcher {
	struct error *(*patch)(struct load_patcher *patcher, size_t index, struct bpf_insn *load);
};

/* Keeps what can be reached, settles the branches on constants, and makes constant operands immediate. */
MUST_USE struct error *fold_constants(struct code_run run, struct load_patcher *patcher);
/* Drops arithmetic whose result is not used. A call reads as many registers as `argument_counts` has at its index. */
void drop_unused_results(struct code_run run, const uint8_t *argument_counts);

static inline bool is_jump(struct bpf_insn instruction)
{
	unsigned class = BPF_CLASS(instruction.code);
	unsigned operation = BPF_OP(instruction.code);
	return (class == BPF_JMP || class == BPF_JMP32) && operation != BPF_CALL && operation != BPF_EXIT;
}

static inline bool is_wide_load(struct bpf_insn instruction)
{
	return instruction.code == (BPF_LD | BPF_DW);
}
