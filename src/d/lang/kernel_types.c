/*
 * The kernel's types, from BTF. Following every pointer from one struct would reach most of the kernel, so a struct is
 * imported as a shell, and its members only when something looks at them.
 */
#include <bpf/btf.h>

#include "base/text.h"
#include "d/lang/types.h"

static bool load_btf(struct types *types)
{
	if (!types->btf && !types->btf_error && types->host->kernel_btf)
		types->btf_error = types->host->kernel_btf(types->host, &types->btf);
	return types->btf && !types->btf_error;
}

/* Returns 0 if there is none. */
static uint32_t find(struct types *types, const char *name, uint32_t kind)
{
	int id = load_btf(types) ? btf__find_by_name_kind(types->btf, name, kind) : 0;
	return MAX(id, 0);
}

static const char *name_at(const struct types *types, uint32_t offset)
{
	return btf__name_by_offset(types->btf, offset) ?: "";
}

static const struct type *integer_of_size(const struct types *types, uint32_t size, bool is_signed)
{
	enum integer_rank rank = RANK_CHAR;
	while (rank < RANK_INT128 && types->integers[rank][is_signed]->size < size)
		rank++;
	return types->integers[rank][is_signed];
}

static const struct type *import_integer(const struct types *types, const struct btf_type *raw, const char *name)
{
	bool is_signed = btf_int_encoding(raw) & BTF_INT_SIGNED;
	if (btf_int_encoding(raw) & BTF_INT_BOOL)
		return types->integers[RANK_BOOL][false];
	if (text_equal(name, "char")) /* Unsigned in the kernel, but it must mix with D's. */
		return types->char_type;
	if (strstr(name, "long long"))
		return types->integers[RANK_LONG_LONG][is_signed];
	return integer_of_size(types, raw->size, is_signed);
}

static const char *enumerator_name(const struct types *types, const struct btf_type *raw, int index)
{
	return name_at(types, btf_is_enum(raw) ? btf_enum(raw)[index].name_off : btf_enum64(raw)[index].name_off);
}

static const struct type *import_enum(struct types *types, const struct btf_type *raw, const char *tag)
{
	struct type *type = type_tagged(types, TYPE_INTEGER, tag);
	type->is_signed = btf_kflag(raw);
	type->rank = integer_of_size(types, raw->size, false)->rank;
	type->size = raw->size;
	type->tagged->state = TAGGED_KERNEL;
	for (int i = 0; i < btf_vlen(raw); i++) {
		uint64_t value =
			btf_is_enum(raw) ? (uint64_t)btf_enum(raw)[i].val : btf_enum64_value(btf_enum64(raw) + i);
		ARENA_PUSH(types->arena, &type->tagged->enumerators,
			   { enumerator_name(types, raw, i), (int64_t)type_wrap(type, value) });
	}
	return type;
}

static void bind_record(struct tagged *tagged, uint32_t id)
{
	int alignment = btf__align_of(tagged->types->btf, id);
	tagged->state = TAGGED_KERNEL;
	tagged->btf_id = id;
	tagged->size = btf__type_by_id(tagged->types->btf, id)->size;
	tagged->alignment = MAX(alignment, 1);
}

static const struct type *import(struct types *types, uint32_t id);

static const struct type *convert(struct types *types, uint32_t id, const struct btf_type *raw)
{
	const char *name = name_at(types, raw->name_off);
	const char *tag = *name ? name : NULL;
	switch (btf_kind(raw)) {
	case BTF_KIND_INT:
		return import_integer(types, raw, name);
	case BTF_KIND_ENUM:
	case BTF_KIND_ENUM64:
		return import_enum(types, raw, tag);
	case BTF_KIND_FLOAT:
		return type_new(types, TYPE_FLOAT, name, raw->size);
	case BTF_KIND_PTR:
		return type_pointer(types, import(types, raw->type), 8, false);
	case BTF_KIND_ARRAY:
		return type_array(types, import(types, btf_array(raw)->type), btf_array(raw)->nelems);
	case BTF_KIND_FUNC_PROTO:
		return type_function(types, import(types, raw->type));
	case BTF_KIND_TYPEDEF:
		return type_alias(types, name, import(types, raw->type));
	case BTF_KIND_FWD:
		return type_tagged(types, btf_kflag(raw) ? TYPE_UNION : TYPE_STRUCT, tag);
	case BTF_KIND_STRUCT:
	case BTF_KIND_UNION: {
		const struct type *type = type_tagged(types, btf_is_union(raw) ? TYPE_UNION : TYPE_STRUCT, tag);
		bind_record(type->tagged, id);
		return type;
	}
	case BTF_KIND_CONST:
	case BTF_KIND_VOLATILE:
	case BTF_KIND_RESTRICT:
	case BTF_KIND_TYPE_TAG:
	case BTF_KIND_VAR:
	case BTF_KIND_FUNC:
		return import(types, raw->type);
	default:
		return types->void_type;
	}
}

static const struct type *import(struct types *types, uint32_t id)
{
	const struct table_entry *known = table_find(&types->imported, &id, sizeof(id));
	if (known)
		return known->pointer;
	const struct btf_type *raw = btf__type_by_id(types->btf, id);
	const struct type *type = raw ? convert(types, id, raw) : types->void_type;
	table_insert(&types->imported, &id, sizeof(id), NULL)->pointer = (void *)type;
	return type;
}

const struct type *kernel_type_by_id(struct types *types, uint32_t id)
{
	return id && load_btf(types) ? import(types, id) : NULL;
}

const struct type *kernel_typedef(struct types *types, const char *name)
{
	return kernel_type_by_id(types, find(types, name, BTF_KIND_TYPEDEF));
}

const struct type *kernel_enum(struct types *types, const char *tag)
{
	return kernel_type_by_id(types, find(types, tag, BTF_KIND_ENUM) ?: find(types, tag, BTF_KIND_ENUM64));
}

const struct type *kernel_symbol_type(struct types *types, const char *name)
{
	return kernel_type_by_id(types, find(types, name, BTF_KIND_VAR) ?: find(types, name, BTF_KIND_FUNC));
}

bool kernel_enumerator(struct types *types, const char *name, const struct type **type, int64_t *value)
{
	uint32_t count = load_btf(types) ? btf__type_cnt(types->btf) : 0;
	for (uint32_t id = 1; id < count; id++) {
		const struct btf_type *raw = btf__type_by_id(types->btf, id);
		for (int i = 0; btf_is_any_enum(raw) && i < btf_vlen(raw); i++) {
			if (text_equal(enumerator_name(types, raw, i), name)) {
				*type = import(types, id);
				*value = type_enumerators(*type)->items[i].value;
				return true;
			}
		}
	}
	return false;
}

void kernel_find_record(struct tagged *tagged)
{
	uint32_t kind = tagged->is_union ? BTF_KIND_UNION : BTF_KIND_STRUCT;
	uint32_t id = tagged->tag ? find(tagged->types, tagged->tag, kind) : 0;
	if (id)
		bind_record(tagged, id);
	else
		tagged->state = TAGGED_MISSING;
}

void kernel_import_members(struct tagged *tagged)
{
	struct types *types = tagged->types;
	const struct btf_type *raw = btf__type_by_id(types->btf, tagged->btf_id);
	tagged->is_imported = true;
	for (int i = 0; i < btf_vlen(raw); i++) {
		const struct btf_member *member = btf_members(raw) + i;
		ARENA_PUSH(types->arena, &tagged->members,
			   { name_at(types, member->name_off), import(types, member->type),
			     btf_member_bit_offset(raw, i), btf_member_bitfield_size(raw, i) });
	}
}
