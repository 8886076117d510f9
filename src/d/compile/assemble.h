/* Joins compiled clauses into clauses_run(), the function that a provider's entry function calls. */
#pragma once

#include "d/compile/compile.h"

struct clause_ids VEC_OF(uint32_t);

struct assembly {
	struct arena arena;
	VEC(struct bpf_function *) functions;
};

/*
 * A site's row has one enabled probe id for each of `clauses`, then one for each of `error_clauses`, which are those of
 * the ERROR probe.
 */
void assemble(const struct compiled_script *script, const struct clause_ids *clauses,
	      const struct clause_ids *error_clauses, bool is_called_from_loop, struct assembly *out);
void assembly_deinit(struct assembly *assembly);
