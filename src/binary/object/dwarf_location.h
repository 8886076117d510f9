/* Where DWARF says that a pointer is kept. The index must have been opened with DWARF_LOCATIONS. */
#pragma once

#include <elfutils/libdw.h>

#include "abi/user_site.h"
#include "base/error.h"

/* As abi/user_site.h numbers it, or NO_REGISTER. */
uint8_t register_of_dwarf(uint16_t machine, unsigned number);

struct dwarf_variable {
	uint16_t machine;    /* EM_ */
	Dwarf_Die *function; /* Whose frame it is in. It is no inlined call. */
	Dwarf_Die entry;
};

/* Its value, just before the instruction at `address`. */
MUST_USE bool dwarf_variable_at(struct dwarf_variable *variable, uint64_t address, struct operand *out);
/* Its value, if somewhere that is an address in the function's own frame. */
MUST_USE bool dwarf_variable_in_frame(struct dwarf_variable *variable, struct operand *out);
