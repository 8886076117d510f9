#include "d/lang/types.h"

#include "base/text.h"

#define DEFAULT_STRSIZE 256

struct type *type_new(struct types *types, enum type_kind kind, const char *name, uint32_t size)
{
	struct type *type = ARENA_NEW(types->arena, struct type);
	*type = (struct type){ .kind = kind, .name = name, .original = type, .size = size };
	return type;
}

static const struct type *new_integer(struct types *types, const char *name, uint32_t size, enum integer_rank rank,
				      bool is_signed)
{
	struct type *type = type_new(types, TYPE_INTEGER, name, size);
	type->rank = rank;
	type->is_signed = is_signed;
	return type;
}

void types_init(struct types *types, struct arena *arena, struct lang_host *host)
{
	static const struct {
		const char *names[2];
		uint32_t size;
	} integers[] = {
		[RANK_BOOL] = { { "_Bool", "_Bool" }, 1 },
		[RANK_CHAR] = { { "unsigned char", "char" }, 1 },
		[RANK_SHORT] = { { "unsigned short", "short" }, 2 },
		[RANK_INT] = { { "unsigned int", "int" }, 4 },
		[RANK_LONG] = { { "unsigned long", "long" }, 8 },
		[RANK_LONG_LONG] = { { "unsigned long long", "long long" }, 8 },
		[RANK_INT128] = { { "unsigned __int128", "__int128" }, 16 },
	};
	*types = (struct types){ .arena = arena, .host = host };
	for (int sign = 0; sign < 2; sign++) {
		for (size_t rank = 0; rank < ARRAY_LEN(integers); rank++)
			types->integers[rank][sign] = new_integer(types, integers[rank].names[sign],
								  integers[rank].size, rank, sign && rank != RANK_BOOL);
		types->long32[sign] = new_integer(types, integers[RANK_LONG].names[sign], 4, RANK_LONG, sign);
	}
	types->char_type = types->integers[RANK_CHAR][true];
	types->int_type = types->integers[RANK_INT][true];
	types->int64 = type_alias(types, "int64_t", types->integers[RANK_LONG][true]);
	types->uint64 = type_alias(types, "uint64_t", types->integers[RANK_LONG][false]);
	types->wide_int = type_alias(types, "long", types->integers[RANK_LONG][true]);
	types->void_type = type_new(types, TYPE_VOID, "void", 0);
	types->aggregation = type_new(types, TYPE_VOID, "aggregation", 0);
	types->float_type = type_new(types, TYPE_FLOAT, "float", 4);
	types->double_type = type_new(types, TYPE_FLOAT, "double", 8);
	types->long_double = type_new(types, TYPE_FLOAT, "long double", 16);
	types->string = type_new(types, TYPE_STRING, "string", DEFAULT_STRSIZE);
}

void types_deinit(struct types *types)
{
	table_deinit(&types->imported);
	error_free(types->btf_error);
}

const struct type *type_alias(struct types *types, const char *name, const struct type *type)
{
	struct type *alias = arena_copy(types->arena, type, sizeof(*type));
	alias->name = name;
	alias->aliased = type;
	return alias;
}

const struct type *type_pointer(struct types *types, const struct type *target, uint32_t size, bool is_userland)
{
	struct type *type = type_new(types, TYPE_POINTER, NULL, size);
	type->target = target;
	type->is_userland = is_userland;
	return type;
}

const struct type *type_array(struct types *types, const struct type *element, uint64_t count)
{
	struct type *type = type_new(types, TYPE_ARRAY, NULL, 0);
	type->target = element;
	type->count = count;
	return type;
}

const struct type *type_function(struct types *types, const struct type *result)
{
	struct type *type = type_new(types, TYPE_FUNCTION, NULL, 0);
	type->target = result;
	return type;
}

struct type *type_tagged(struct types *types, enum type_kind kind, const char *tag)
{
	const char *keyword = kind == TYPE_STRUCT ? "struct" : kind == TYPE_UNION ? "union" : "enum";
	struct type *type = type_new(types, kind, tag ? arena_printf(types->arena, "%s %s", keyword, tag) : keyword, 0);
	type->tagged = ARENA_NEW(types->arena, struct tagged);
	*type->tagged = (struct tagged){ .types = types, .tag = tag, .is_union = kind == TYPE_UNION, .alignment = 1 };
	if (kind == TYPE_INTEGER) {
		type->size = 4;
		type->rank = RANK_INT;
		type->is_signed = true;
	}
	return type;
}

/* Where a member goes if the one before it ends at bit `end`. */
static uint64_t place_member(const struct tagged *tagged, const struct declared_member *member, uint64_t end)
{
	uint64_t unit = 8 * (uint64_t)type_alignment(member->type);
	if (!member->is_bit_field)
		return align_up(end, tagged->is_packed ? 8 : unit);
	bool straddles = end / unit != (end + member->bit_width - 1) / unit;
	return member->bit_width == 0 || (straddles && !tagged->is_packed) ? align_up(end, unit) : end;
}

static void lay_out(struct tagged *tagged)
{
	uint64_t end = 0;
	tagged->members.count = 0; /* Trees point at members, so a second layout must reuse their memory. */
	tagged->alignment = 1;
	VEC_FOR (member, &tagged->declared) {
		uint64_t offset = tagged->is_union ? 0 : place_member(tagged, member, end);
		end = MAX(end, offset + (member->is_bit_field ? member->bit_width : 8 * type_size(member->type)));
		if (member->is_bit_field && !*member->name)
			continue;
		if (!tagged->is_packed)
			tagged->alignment = MAX(tagged->alignment, type_alignment(member->type));
		ARENA_PUSH(tagged->types->arena, &tagged->members,
			   { member->name, member->type, offset, member->bit_width });
	}
	tagged->size = align_up(end, 8 * (uint64_t)tagged->alignment) / 8;
}

void type_define(struct tagged *tagged)
{
	lay_out(tagged);
	tagged->state = TAGGED_DEFINED;
	ARENA_PUSH(tagged->types->arena, &tagged->types->defined, tagged);
}

void types_update_strings(struct types *types)
{
	uint32_t size = types->host->options.strsize ?: DEFAULT_STRSIZE;
	if (size == types->string->size)
		return;
	types->string->size = size;
	VEC_FOR (tagged, &types->defined)
		lay_out(*tagged);
}

/* The kernel is asked about a struct only when more than its name is needed. */
static struct tagged *resolved(const struct type *type)
{
	if (type->tagged->state == TAGGED_NAMED)
		kernel_find_record(type->tagged);
	return type->tagged;
}

uint64_t type_size(const struct type *type)
{
	uint64_t count = 1;
	for (; type->kind == TYPE_ARRAY; type = type->target)
		count *= type->count;
	return count * (type_is_record(type) ? resolved(type)->size : type->original->size);
}

static const struct type *innermost_element(const struct type *type)
{
	while (type->kind == TYPE_ARRAY)
		type = type->target;
	return type;
}

uint32_t type_alignment(const struct type *type)
{
	type = innermost_element(type);
	if (type_is_record(type))
		return resolved(type)->alignment;
	if (type_is_opaque(type))
		return 8;
	return type->kind == TYPE_STRING ? 1 : MAX(type->size, 1);
}

bool type_is_complete(const struct type *type)
{
	type = innermost_element(type);
	if (type_is_record(type))
		return resolved(type)->state >= TAGGED_DEFINED;
	return type->kind != TYPE_VOID && type->kind != TYPE_FUNCTION;
}

const struct member_list *type_members(const struct type *type)
{
	struct tagged *tagged = resolved(type);
	if (tagged->state == TAGGED_KERNEL && !tagged->is_imported)
		kernel_import_members(tagged);
	return &tagged->members;
}

const struct enumerator_list *type_enumerators(const struct type *type)
{
	return type_is_integer(type) && type->tagged ? &type->tagged->enumerators : NULL;
}

const struct member *type_find_member(const struct type *type, const char *name)
{
	VEC_FOR (member, type_members(type)) {
		if (*member->name ? text_equal(member->name, name)
				  : type_is_record(member->type) && type_find_member(member->type, name))
			return member;
	}
	return NULL;
}

/* A kernel type can be reached by its name and through a member, which makes two objects of it. */
static bool same_record(const struct tagged *a, const struct tagged *b)
{
	if (a == b)
		return true;
	return a->state != TAGGED_DEFINED && b->state != TAGGED_DEFINED && a->tag && b->tag &&
	       text_equal(a->tag, b->tag);
}

bool type_same(const struct type *a, const struct type *b)
{
	for (; a->kind == b->kind; a = a->target, b = b->target) {
		if (a->original == b->original || a->kind == TYPE_FUNCTION)
			return true;
		if (type_is_record(a))
			return same_record(a->tagged, b->tagged);
		if (a->kind != TYPE_POINTER && a->kind != TYPE_ARRAY)
			return a->size == b->size && a->is_signed == b->is_signed &&
			       (a->rank == RANK_BOOL) == (b->rank == RANK_BOOL);
		if (a->count != b->count)
			return false;
	}
	return false;
}

void type_add_name(struct buf *out, const struct type *type)
{
	/* C's declarators grow outwards from where the name would be. The left part is gathered backwards. */
	AUTO_BUF struct buf left = { 0 };
	AUTO_BUF struct buf right = { 0 };
	if (type->is_userland && !type->name)
		buf_puts(out, "userland ");
	for (bool after_pointer = false; !type->name; type = type->target) {
		if (type->kind != TYPE_POINTER && after_pointer) {
			buf_putc(&left, '(');
			buf_putc(&right, ')');
		}
		after_pointer = type->kind == TYPE_POINTER;
		if (after_pointer)
			buf_putc(&left, '*');
		else if (type->kind == TYPE_ARRAY)
			buf_printf(&right, "[%llu]", (unsigned long long)type->count);
		else
			buf_puts(&right, "()");
	}
	buf_puts(out, type->name);
	if (left.size || right.size)
		buf_putc(out, ' ');
	for (size_t i = left.size; i-- > 0;)
		buf_putc(out, left.data[i]);
	buf_puts(out, buf_text(&right));
}

const char *type_name(struct types *types, const struct type *type)
{
	AUTO_BUF struct buf name = { 0 };
	type_add_name(&name, type);
	return arena_strdup(types->arena, buf_text(&name));
}

uint64_t type_wrap(const struct type *type, uint64_t value)
{
	if (type->size == 0 || type->size >= 8)
		return value;
	unsigned spare = 64 - 8 * type->size;
	return type->is_signed ? (uint64_t)((int64_t)(value << spare) >> spare) : value << spare >> spare;
}
