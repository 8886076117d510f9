/* Where the body of a Rust async function is entered and left, within one function that holds its code. */
#pragma once

#include "abi/async_step.h"
#include "trace/provider/user/body.h"

struct dwarf_index;

struct step_site {
	struct instruction at;
	struct operand arguments[STEP_ARGUMENTS];
};

struct step_sites VEC_OF(struct step_site);

struct step_search {
	const struct body *host;
	struct dwarf_index *dwarf;	   /* With lines. */
	const struct string_list *symbols; /* The linkage names of the async function's body, one for each instance. */
	struct table *returns;		   /* Whether each callee can. Searches in one module share it. */
};

/* Returns why they cannot be known, or NULL. */
const char *async_steps_find(const struct step_search *search, struct step_sites *out);
