/* What executors share: finding the instances of a generic function, the vtables that hold them, and their futures. */
#pragma once

#include "trace/provider/async/executor.h"
#include "trace/provider/user/body.h"
#include "trace/provider/user/functions.h"

struct addresses VEC_OF(uint64_t);

/* Adds each function of this path, written with dots and without generics: tokio.runtime.task.raw.poll. */
void instances_find(const struct task_model *model, const char *path, struct function_matches *out);
bool instances_have(const struct function_matches *functions, uint64_t address);
/* Adds the addresses of the constant data that point at `address`. */
void instances_holders(struct task_model *model, uint64_t address, struct addresses *out);
/* A word of constant data, with its relocation applied. */
MUST_USE bool instances_word_at(struct task_model *model, uint64_t address, uint64_t *out);
/* Where a call or jump leads, directly or through a constant pointer. 0 if that is not known. */
uint64_t instances_target(struct task_model *model, const struct instruction *instruction);
/* The named function that it leads to, unless that is its own. Else NULL. */
const struct function_symbol *instances_callee(struct task_model *model, const struct body *body,
					       const struct instruction *instruction);

/* How DWARF or a v0 symbol spells the function's generic arguments, without the brackets. NULL if neither does. */
const char *instance_arguments(const struct task_model *model, const struct function_symbol *function);
/* The first of those. */
const char *instance_first_argument(const struct task_model *model, const char *arguments);
/* What to call the tasks that the function polls. It says so if several futures were merged, or `future` is NULL. */
const char *instance_name(const struct task_model *model, const struct function_symbol *function, const char *future);
/* The type of its parameter of that name, such as T. It takes full debug information. */
MUST_USE bool instance_type(const struct task_model *model, const struct function_symbol *function,
			    const char *parameter, Dwarf_Die *out);
/* The type of the first argument of the function at `address`. */
MUST_USE bool instance_first_parameter(const struct task_model *model, uint64_t address, Dwarf_Die *out);
/* The error for an executor whose functions do not say what futures they are for. */
MUST_USE struct error *instances_are_nameless(const struct task_model *model, const char *executor);
