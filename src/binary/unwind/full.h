/* The step that applies a whole row of call frame information: every register, and any expression. */
#pragma once

#include "binary/unwind/cfi.h"

struct full_frame {
	struct unwind_registers registers;
	uint64_t known; /* A bit for each register. */
	bool (*read)(void *context, uint64_t address, uint64_t *out);
	void *context;
};

/* Moves to the caller by the function's current row. On failure the frame is unchanged. */
MUST_USE bool full_step(const struct cfi_function *function, struct full_frame *frame);
