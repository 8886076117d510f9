/* From a row of call frame information to the compact rule that says the same. */
#pragma once

#include "abi/rule.h"
#include "binary/unwind/cfi.h"

/* For the function's current row. RULE_COMPLEX if no compact rule says it exactly. */
struct unwind_rule compact_rule(const struct cfi_function *function);
