#include "d/builtin/builtins.h"

#include "d/builtin/action.h"

static const struct builtin *const families[] = {
	builtin_actions, builtin_aggregates, builtin_probe_variables, builtin_task_variables, builtin_stacks,
	builtin_strings, builtin_memory,     builtin_numbers,	      builtin_kernel,
};

void builtins_list(struct builtin_list *out)
{
	for (size_t i = 0; i < ARRAY_LEN(families); i++) {
		for (const struct builtin *builtin = families[i]; builtin->name; builtin++)
			VEC_PUSH(out, builtin);
	}
}
