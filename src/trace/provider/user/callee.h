/* What a call instruction leads to, directly or through the PLT or the GOT. */
#pragma once

#include "trace/provider/user/code.h"

/* Its symbol. Empty if that is not known. */
const char *callee_name(struct module *module, const struct instruction *call);
/* False only if it is sure not to. `known` keeps the answers for one module. */
bool callee_returns(struct module *module, const struct instruction *call, struct table *known);
