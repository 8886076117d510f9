/* From IR to BPF instructions. */
#pragma once

#include "bpfgen/function.h"
#include "bpfgen/ir.h"

/* A body to be inlined in a function that has set up REG_FRAME and STACK_CONTEXT. It ends by falling through. */
struct fragment {
	struct bpf_function body;
	uint32_t frame_size;
	uint32_t branch_count;
	bool overwrites_enablings; /* REG_ENABLINGS */
};

/* `frame_size` is how much of the frame the IR itself uses. */
struct fragment encode_fragment(const struct ir_function *ir, uint32_t frame_size);
