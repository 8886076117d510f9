/* The kernel and its loaded modules, as their BTF describes them. */
#pragma once

#include "system/kernel/btf.h"

struct kernel_module {
	const char *name; /* "vmlinux" for the kernel itself, which comes first. */
	const struct btf *btf;
	/* The ids of its own types. Lower ones are the kernel's. */
	uint32_t first_id;
	uint32_t end_id;
};

/* Of a module that has been read. */
static inline bool kernel_module_is_core(const struct kernel_module *module)
{
	return module->first_id == 1;
}

/* A zeroed one is ready for use. */
struct kernel_modules {
	VEC(struct kernel_module) list;
	struct arena arena;
};

void kernel_modules_deinit(struct kernel_modules *modules);
/* Fills in the names, at the first call. The list does not move afterwards. */
void kernel_modules_list(struct kernel_modules *modules);
/* Fills in the rest of one module, at the first call. */
MUST_USE struct error *kernel_module_read(struct kernel_module *module, struct kernel_btf *kernel);

/* The type behind any typedefs and qualifiers. */
const struct btf_type *kernel_type_resolve(const struct kernel_module *module, uint32_t id);
/*
 * The type of a value in a register, as D spells it. D knows the kernel's types by name, but not a module's, nor those
 * that have none: a pointer to one is "void *", and a value is an integer of its size.
 */
const char *kernel_type_name(struct arena *arena, const struct kernel_module *module, uint32_t id);
