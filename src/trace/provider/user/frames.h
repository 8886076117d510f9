/* What a module's unwind rules say about its code. They outlive stripping, and so tell where unnamed functions lie. */
#pragma once

#include "binary/unwind/cfi.h"
#include "trace/provider/user/module.h"

struct code_range {
	uint64_t start;
	uint64_t end;
};

static inline bool code_range_has(struct code_range range, uint64_t address)
{
	return address >= range.start && address < range.end;
}

/* The function, or the cold part of one, that holds the address. */
MUST_USE bool module_frame_range(struct module *module, uint64_t address, struct code_range *out);
/* The last start of such a range at or before the address, or 0. */
uint64_t module_frame_before(struct module *module, uint64_t address);
/* Moves `out` to the rules that hold at the address. */
MUST_USE bool module_frame_row(struct module *module, uint64_t address, struct cfi_function *out);
/* Whether the rules say that the stack holds more here than it did when the function was called. */
bool module_has_frame_at(struct module *module, uint64_t address);
/* Whether they find the caller by the frame pointer here. */
bool module_has_frame_pointer_at(struct module *module, uint64_t address);
