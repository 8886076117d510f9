/* The memory of dynamic variables (src/abi/dynamic.h), and the thread that adds to it and sweeps it. */
#pragma once

#include "abi/dynamic.h"
#include "abi/link.h"
#include "base/notice.h"
#include "bpfgen/runtime.h"
#include "d/compile/compile.h"

struct dynamic_space;

struct dynamic_options {
	const struct compiled_script *script;
	struct quantity size; /* If it is set, all of it is made at once. Otherwise it grows. */
	uint64_t cpu_count;
	bool is_brief;
};

MUST_USE struct error *dynamic_space_open(const struct dynamic_options *options, struct dynamic_space **out);
void dynamic_space_close(struct dynamic_space *space);
/* Leaves `out` alone if the name is not one of its link symbols. */
void dynamic_space_resolve(const struct dynamic_space *space, const char *name, struct link_value *out);
/* For a script with thread-local variables, before any probe fires. The program is loaded only if it is needed. */
MUST_USE struct error *dynamic_space_link_sweeper(struct dynamic_space *space, const struct bpf_runtime *runtime,
						  struct link_resolver *resolver);
/* Maps the memory that the address is in, if it is not yet. */
MUST_USE struct error *dynamic_space_node(struct dynamic_space *space, uint32_t address,
					  const volatile struct dynamic_node **out);
/* Stops it growing, and says why if it could not grow as far as it had to. */
void dynamic_space_finish(struct dynamic_space *space, struct notices *notices);
/* Whether enough is in use, or little enough allowed, for the entries of dead threads to matter. */
bool dynamic_space_needs_freeing(const struct dynamic_space *space);
