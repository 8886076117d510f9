/* Gives each virtual register a home: a machine register, or a slot in memory. */
#pragma once

#include "bpfgen/ir.h"

struct home {
	enum { HOME_NONE, HOME_REGISTER, HOME_FRAME, HOME_STACK } kind; /* What is never read has none. */
	int32_t at; /* The register's number, or the slot's offset. */
};

struct allocation {
	struct home *homes;  /* By virtual register. To be freed. */
	uint32_t frame_size; /* With the slots. */
};

/* Slots for numbers start at `frame_size`. There is no limit on them, so allocation cannot fail. */
struct allocation allocate_registers(const struct ir_function *ir, uint32_t frame_size);
