/* Rust's async functions, and the pid provider's `step` probe, which fires as their bodies are entered and left. */
#pragma once

#include "trace/provider/user/user.h"

struct buf;
struct function_matches;
struct step_site;

#define ASYNC_REMEDY "To see every call, trace a dev build, or await it as a Pin<Box<dyn Future>> through black_box()."

/* All the instances of one name. It is in its module's arena. */
struct async_function {
	const char *name;
	const char *label;	    /* As chains and tasks have it. */
	bool has_namesake;	    /* It is the first block of a plain function, whose name is its label. */
	struct string_list symbols; /* Of its bodies. */
	VEC(uint64_t) hosts;	    /* The functions that hold its code. */

	/* Only the provider sets these. */
	VEC(struct step_site) sites;
	const char *doubt; /* Why some of its calls cannot be seen, or NULL. */
};

struct async_functions VEC_OF(struct async_function *);

bool module_has_rust(struct module *module);
/* Those that a description's function field covers. It takes DWARF that has linkage names. */
void async_functions_match(struct module *module, const char *field, struct async_functions *out);
bool async_functions_have_body(const struct async_functions *functions, const struct function_symbol *function);
/* Without DWARF, this is also true of a function that such a body has been inlined into. */
bool function_checks_resumption(struct module *module, const struct function_symbol *function);
/* Whether a call of it is one poll of an async function, block or closure. */
bool function_is_async_body(struct provider_context *context, struct module *module,
			    const struct function_symbol *function);
/* It moves its arguments into a future, and perhaps that into a box. A function with an async block does more. */
bool function_only_builds(struct module *module, const struct function_symbol *function);
/* Leaves the name of the function that the closure is in. False if it is no closure. */
bool name_drop_closure(struct buf *name);

MUST_USE struct error *async_functions_provide(struct provider_context *context, const struct place *place,
					       const char *field);
/* Takes the bodies out of what the field has matched, if the option asyncbodies says so. */
void async_functions_skip_bodies(struct provider_context *context, struct module *module, const char *field,
				 struct function_matches *functions);
/* What to say of those that no steps stand for, or NULL. */
const char *async_functions_remark(const struct user_state *state, const char *field);
void async_function_enable(struct hook *hook, const struct probe *probe);
void async_modules_deinit(struct table *modules);
