#include "system/kernel/btf_layouts.h"

#include "base/map.h"
#include "base/text.h"

enum { NESTING_MAX = 32 };

/* What follows a type's header: `once`, and `each` for every member. */
static const struct {
	uint8_t once, each;
} tails[BTF_KIND_ENUM64 + 1] = {
	[BTF_KIND_INT] = { .once = sizeof(uint32_t) },
	[BTF_KIND_ARRAY] = { .once = sizeof(struct btf_array) },
	[BTF_KIND_STRUCT] = { .each = sizeof(struct btf_member) },
	[BTF_KIND_UNION] = { .each = sizeof(struct btf_member) },
	[BTF_KIND_ENUM] = { .each = sizeof(struct btf_enum) },
	[BTF_KIND_FUNC_PROTO] = { .each = sizeof(struct btf_param) },
	[BTF_KIND_VAR] = { .once = sizeof(struct btf_var) },
	[BTF_KIND_DATASEC] = { .each = sizeof(struct btf_var_secinfo) },
	[BTF_KIND_DECL_TAG] = { .once = sizeof(uint32_t) },
	[BTF_KIND_ENUM64] = { .each = 3 * sizeof(uint32_t) },
};

static bool find_sections(struct reader bytes, struct btf_layouts *out)
{
	struct btf_header header;
	if (!read_bytes(&bytes, sizeof(header), &header) || header.magic != BTF_MAGIC)
		return false;
	return reader_seek(&bytes, (uint64_t)header.hdr_len + header.type_off) &&
	       (uintptr_t)bytes.at % _Alignof(struct btf_type) == 0 &&
	       read_slice(&bytes, header.type_len, &out->types) &&
	       reader_seek(&bytes, (uint64_t)header.hdr_len + header.str_off) &&
	       read_slice(&bytes, header.str_len, &out->strings) && header.str_len && !out->strings.end[-1];
}

static const char *name_at(const struct btf_layouts *layouts, uint32_t offset)
{
	return offset < reader_left(&layouts->strings) ? (const char *)layouts->strings.at + offset : "";
}

bool btf_layouts_read(struct reader bytes, struct btf_layouts *out)
{
	if (!find_sections(bytes, out))
		return false;
	VEC_PUSH(&out->offsets, 0); /* void */
	for (struct reader rest = out->types; reader_left(&rest);) {
		uint32_t offset = reader_offset(&rest);
		struct btf_type type;
		if (!read_bytes(&rest, sizeof(type), &type) || btf_kind(&type) >= ARRAY_LEN(tails) ||
		    !reader_skip(&rest, tails[btf_kind(&type)].once + tails[btf_kind(&type)].each * btf_vlen(&type)))
			return false;
		if (btf_is_composite(&type) && type.name_off) {
			const char *name = name_at(out, type.name_off);
			VEC_PUSH(&out->composites, { .id = out->offsets.count, .name_hash = map_hash_string(&name) });
		}
		VEC_PUSH(&out->offsets, offset);
	}
	return true;
}

void btf_layouts_deinit(struct btf_layouts *layouts)
{
	vec_deinit(&layouts->offsets);
	vec_deinit(&layouts->composites);
	table_deinit(&layouts->found);
	*layouts = (struct btf_layouts){ 0 };
}

/* What typedefs and qualifiers stand for. NULL for void. */
static const struct btf_type *plain_type(const struct btf_layouts *layouts, uint32_t id)
{
	for (int depth = 0; depth < NESTING_MAX && id && id < layouts->offsets.count; depth++) {
		const struct btf_type *type = (const void *)(layouts->types.at + layouts->offsets.items[id]);
		if (!btf_is_mod(type) && !btf_is_typedef(type))
			return type;
		id = type->type;
	}
	return NULL;
}

/* The first struct of that name, or else the first union, or 0. */
static uint32_t search_composites(const struct btf_layouts *layouts, const char *name)
{
	uint32_t first_union = 0, hash = map_hash_string(&name);
	VEC_FOR (composite, &layouts->composites) {
		const struct btf_type *type = composite->name_hash == hash ? plain_type(layouts, composite->id) : NULL;
		if (!type || !text_equal(name_at(layouts, type->name_off), name))
			continue;
		if (btf_is_struct(type))
			return composite->id;
		first_union = first_union ?: composite->id;
	}
	return first_union;
}

static const struct btf_type *find_composite(struct btf_layouts *layouts, const char *name, size_t length)
{
	bool added;
	struct table_entry *entry = table_insert(&layouts->found, name, length, &added);
	if (added)
		entry->number = search_composites(layouts, entry->key);
	return plain_type(layouts, entry->number);
}

/* Returns the member's type, or NULL, and adds its place to `bit_offset`. */
static const struct btf_type *find_member(const struct btf_layouts *layouts, const struct btf_type *type,
					  const char *name, size_t length, int depth, uint64_t *bit_offset)
{
	for (uint32_t i = 0; type && btf_is_composite(type) && depth < NESTING_MAX && i < btf_vlen(type); i++) {
		const struct btf_member *member = &btf_members(type)[i];
		const char *own_name = name_at(layouts, member->name_off);
		const struct btf_type *found = NULL;
		if (!*own_name)
			found = find_member(layouts, plain_type(layouts, member->type), name, length, depth + 1,
					    bit_offset);
		else if (strncmp(own_name, name, length) == 0 && !own_name[length])
			found = plain_type(layouts, member->type);
		if (found) {
			*bit_offset += btf_member_bit_offset(type, i);
			return found;
		}
	}
	return NULL;
}

bool btf_layouts_find(struct btf_layouts *layouts, const char *path, struct btf_place *out)
{
	size_t length = strcspn(path, ".");
	const struct btf_type *type = find_composite(layouts, path, length);
	uint64_t bit_offset = 0;
	for (const char *name = path + length; *name; name += length) {
		length = strcspn(++name, ".");
		type = find_member(layouts, type, name, length, 0, &bit_offset);
	}
	if (type)
		*out = (struct btf_place){ .offset = bit_offset / 8, .size = type->size };
	return type;
}
