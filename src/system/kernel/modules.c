#include "system/kernel/modules.h"

#include <dirent.h>
#include <errno.h>

#include "base/text.h"

static const char btf_folder[] = "/sys/kernel/btf";
static const char kernel_name[] = "vmlinux";

void kernel_modules_deinit(struct kernel_modules *modules)
{
	for (size_t i = 1; i < modules->list.count; i++)
		btf__free((struct btf *)modules->list.items[i].btf);
	arena_deinit(&modules->arena);
}

static int is_module(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && !text_equal(entry->d_name, kernel_name);
}

void kernel_modules_list(struct kernel_modules *modules)
{
	if (modules->list.count)
		return;
	ARENA_PUSH(&modules->arena, &modules->list, { .name = kernel_name });

	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(btf_folder, &entries, is_module, alphasort);
	for (int i = 0; i < count; i++) {
		ARENA_PUSH(&modules->arena, &modules->list,
			   { .name = arena_strdup(&modules->arena, entries[i]->d_name) });
		free(entries[i]);
	}
}

struct error *kernel_module_read(struct kernel_module *module, struct kernel_btf *kernel)
{
	const struct btf *base = NULL;

	if (module->btf)
		return NULL;
	TRY(kernel_btf_get(kernel, &base));
	if (module->name == kernel_name) {
		module->btf = base;
		module->first_id = 1;
	} else {
		AUTO_FREE char *path = xasprintf("%s/%s", btf_folder, module->name);
		module->btf = btf__parse_raw_split(path, kernel->btf);
		/* A module that has just been unloaded has no types. */
		if (!module->btf)
			return errno == ENOENT ? NULL : error_errno(errno, "failed to read %s", path);
		module->first_id = btf__type_cnt(base);
	}
	module->end_id = btf__type_cnt(module->btf);
	return NULL;
}

const struct btf_type *kernel_type_resolve(const struct kernel_module *module, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(module->btf, id);

	while (btf_is_mod(type) || btf_is_typedef(type))
		type = btf__type_by_id(module->btf, type->type);
	return type;
}

/* NULL if D has no name for the type. */
static const char *spell(struct arena *arena, const struct kernel_module *module, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(module->btf, id);
	const char *name = btf__name_by_offset(module->btf, type->name_off);
	bool is_known = *name && (module->name == kernel_name || id < module->first_id);

	if (btf_is_mod(type) || (btf_is_typedef(type) && !is_known))
		return spell(arena, module, type->type);
	if (btf_is_ptr(type)) {
		const char *target = spell(arena, module, type->type);
		return target ? arena_printf(arena, "%s%s*", target, text_ends_with(target, "*") ? "" : " ") : "void *";
	}
	if (!is_known)
		return NULL;
	if (btf_is_composite(type))
		return arena_printf(arena, "%s %s", btf_is_union(type) ? "union" : "struct", name);
	if (btf_is_any_enum(type))
		return arena_printf(arena, "enum %s", name);
	return btf_is_int(type) || btf_is_typedef(type) ? name : NULL;
}

const char *kernel_type_name(struct arena *arena, const struct kernel_module *module, uint32_t id)
{
	const struct btf_type *type = kernel_type_resolve(module, id);
	bool is_scalar = btf_is_ptr(type) || (!btf_is_composite(type) && type->size <= sizeof(uint64_t));
	const char *name = is_scalar ? spell(arena, module, id) : NULL;

	if (name)
		return name;
	return type->size == 1 ? "uint8_t" : type->size == 2 ? "uint16_t" : type->size == 4 ? "uint32_t" : "uint64_t";
}
