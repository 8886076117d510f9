/* IFUNCs: functions such as strlen, whose symbol names a resolver that picks the code to suit the processor. */
#pragma once

#include "trace/provider/user/functions.h"
#include "trace/provider/user/process_set.h"

struct address_list VEC_OF(uint64_t);

/* Adds where the code that can run for the function starts. Returns why there is none, or NULL. */
const char *ifunc_find_code(struct process_set *set, struct module *module, const struct function_symbol *function,
			    struct address_list *out);
