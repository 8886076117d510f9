/* Where a module's code seems to call its named functions. Bytes alone are searched, so some are no instructions. */
#pragma once

#include "trace/provider/user/module.h"

struct direct_call {
	uint64_t target;
	uint64_t address;
};

/* The direct calls of `target`, and the jumps to it that could be tail calls. The first use reads all the code. */
const struct direct_call *module_calls_of(struct module *module, uint64_t target, size_t *count);
