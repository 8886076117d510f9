/* Rust's async functions, and the pid provider's `step` probe, which fires as their bodies are entered and left. */
#pragma once

#include "trace/provider/user/user.h"

struct buf;
struct step_site;

#define ASYNC_REMEDY "To see every call, trace a dev build, or await it as a Pin<Box<dyn Future>> through black_box()."

/* All the instances of one name. It is in its module's arena. */
struct async_function {
	const char *name;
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
/* It moves its arguments into a future, and perhaps that into a box. A function with an async block does more. */
bool function_only_builds(struct module *module, const struct function_symbol *function);
/* Leaves the name of the function that the closure is in. False if it is no closure. */
bool name_drop_closure(struct buf *name);

MUST_USE struct error *async_functions_provide(struct provider_context *context, const struct place *place,
					       const char *field);
void async_function_enable(struct hook *hook, const struct probe *probe);
void async_modules_deinit(struct table *modules);
