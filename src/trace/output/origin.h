/*
 * Which strings are the script's own, and which may hold text from a traced process. Only the script's own may drive a
 * terminal, or be taken as shell syntax by system().
 */
#pragma once

#include "d/lang/tree.h"

struct origins {
	bool *is_foreign; /* By variable id: something other than the script's own text may be stored in it. */
	bool has_changed;
};

void origins_init(struct origins *origins, const struct program *program);
void origins_deinit(struct origins *origins);

bool is_own_text(const struct origins *origins, const struct expr *expr);
