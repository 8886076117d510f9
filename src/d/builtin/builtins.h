/* The built-in names of D. Each family is a file with one array of descriptors, which ends with a NULL name. */
#pragma once

#include "d/lang/builtin.h"

extern const struct builtin builtin_probe_variables[];
extern const struct builtin builtin_task_variables[];
extern const struct builtin builtin_stacks[];
extern const struct builtin builtin_strings[];
extern const struct builtin builtin_memory[];
extern const struct builtin builtin_numbers[];
extern const struct builtin builtin_kernel[];

#define VARIABLE(name, signature, ...)                                                                                 \
	{                                                                                                              \
		name, BUILTIN_VARIABLE, signature, .lowering = LOWERING(__VA_ARGS__)                                   \
	}
#define SUBROUTINE(name, signature, ...)                                                                               \
	{                                                                                                              \
		name, BUILTIN_SUBROUTINE, signature, .lowering = LOWERING(__VA_ARGS__)                                 \
	}
#define USER_READER(name, signature, ...)                                                                              \
	{                                                                                                              \
		name, BUILTIN_SUBROUTINE, signature, .flags = BUILTIN_READS_USER, .lowering = LOWERING(__VA_ARGS__)    \
	}

/* Adds every one. */
void builtins_list(struct builtin_list *out);
