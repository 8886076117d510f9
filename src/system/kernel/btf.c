#include "system/kernel/btf.h"

#include <errno.h>

#include "base/text.h"
#include "system/kernel/privilege.h"

static const char btf_path[] = "/sys/kernel/btf/vmlinux";

struct error *kernel_btf_get(struct kernel_btf *kernel, const struct btf **out)
{
	if (!kernel->btf) {
		TRY(privilege_check_btf());
		kernel->btf = btf__parse_raw(btf_path);
	}
	if (!kernel->btf)
		return error_errno(errno, "failed to read the kernel's types from %s", btf_path);
	*out = kernel->btf;
	return NULL;
}

static const struct btf_type *find_struct(struct kernel_btf *kernel, const char *name, size_t length)
{
	bool added;
	struct table_entry *entry = table_insert(&kernel->structs, name, length, &added);
	if (added) {
		int id = btf__find_by_name_kind(kernel->btf, entry->key, BTF_KIND_STRUCT);
		if (id < 0)
			id = btf__find_by_name_kind(kernel->btf, entry->key, BTF_KIND_UNION);
		entry->number = MAX(id, 0);
	}
	return entry->number ? btf__type_by_id(kernel->btf, entry->number) : NULL;
}

/* Returns the member's type, or NULL, and adds its place to `bit_offset`. */
static const struct btf_type *find_member(const struct btf *btf, const struct btf_type *type, const char *name,
					  size_t length, uint64_t *bit_offset)
{
	for (uint32_t i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = &btf_members(type)[i];
		const char *own_name = btf__name_by_offset(btf, member->name_off);
		const struct btf_type *found = btf__type_by_id(btf, btf__resolve_type(btf, member->type));
		if (!*own_name)
			found = find_member(btf, found, name, length, bit_offset);
		else if (strlen(own_name) != length || strncmp(own_name, name, length) != 0)
			found = NULL;
		if (found) {
			*bit_offset += btf_member_bit_offset(type, i);
			return found;
		}
	}
	return NULL;
}

static struct error *find_path(struct kernel_btf *kernel, const char *path, uint64_t *offset, uint64_t *size)
{
	const struct btf *btf = NULL;
	TRY(kernel_btf_get(kernel, &btf));
	size_t length = strcspn(path, ".");
	const struct btf_type *type = find_struct(kernel, path, length);
	uint64_t bit_offset = 0;
	for (const char *name = path + length; *name; name += length) {
		length = strcspn(++name, ".");
		type = find_member(btf, type, name, length, &bit_offset);
	}
	if (!type) {
		struct error *error = error_new("this kernel has no %s", path);
		error->code = ENOENT;
		return error;
	}
	*offset = bit_offset / 8;
	*size = type->size;
	return NULL;
}

struct error *kernel_btf_offset(struct kernel_btf *kernel, const char *path, uint64_t *out)
{
	uint64_t size;
	return find_path(kernel, path, out, &size);
}

static struct error *resolve(struct link_resolver *resolver, const char *name, struct link_value *out)
{
	struct kernel_btf *kernel = CONTAINER_OF(resolver, struct kernel_btf, resolver);
	bool wants_size = text_starts_with(name, "sizeof.");
	bool optional = text_starts_with(name, "offsetof_optional.");
	if (!wants_size && !optional && !text_starts_with(name, "offsetof."))
		return NULL;

	uint64_t offset = UINT64_MAX;
	uint64_t size = 0;
	struct error *error = find_path(kernel, strchr(name, '.') + 1, &offset, &size);
	if (error && !(optional && kernel->btf))
		return error;
	error_free(error);
	*out = link_constant(wants_size ? size : offset);
	return NULL;
}

void kernel_btf_init(struct kernel_btf *kernel)
{
	*kernel = (struct kernel_btf){ .resolver.resolve = resolve };
}

void kernel_btf_deinit(struct kernel_btf *kernel)
{
	btf__free(kernel->btf);
	table_deinit(&kernel->structs);
}
