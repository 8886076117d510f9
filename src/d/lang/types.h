/* Making and comparing types: the side of d/lang/type.h that only the front end needs. */
#pragma once

#include "base/table.h"
#include "d/lang/lang.h"

#define OBJECT_SIZE_MAX UINT32_MAX

enum tagged_state {
	TAGGED_NAMED,	 /* Only mentioned so far. The program may still define it, or else the kernel may have it. */
	TAGGED_MISSING,	 /* The kernel was asked, and has not. */
	TAGGED_DEFINING, /* Between its braces. */
	TAGGED_DEFINED,
	TAGGED_KERNEL,
};

/* A member as it was declared, before it has a place. */
struct declared_member {
	const char *name;
	const struct type *type;
	uint32_t bit_width;
	bool is_bit_field;
};

/* What a struct, union or enum shares with its typedefs. */
struct tagged {
	struct types *types;
	const char *tag; /* NULL if it has none. */
	bool is_union;
	bool is_packed;
	bool is_imported; /* A kernel type's members have been read. */
	enum tagged_state state;
	uint32_t btf_id;
	uint32_t alignment;
	uint32_t depth; /* Of the structs within it. */
	uint64_t size;
	VEC(struct declared_member) declared;
	struct member_list members;
	struct enumerator_list enumerators;
};

struct types {
	struct arena *arena;
	struct lang_host *host;
	const struct type *integers[RANK_INT128 + 1][2]; /* By rank, then by whether it is signed. */
	const struct type *long32[2];			 /* `long` under -32. */
	const struct type *void_type, *int_type, *char_type, *int64, *uint64;
	const struct type *float_type, *double_type, *long_double;
	const struct type *wide_int;	/* In which arithmetic on int is done: see fold.c. */
	const struct type *aggregation; /* Of `@name` as an argument. It is void to all who do not ask. */
	struct type *string;
	VEC(struct tagged *) defined; /* In order, to lay them out again when strsize changes. */

	const struct btf *btf;
	struct error *btf_error;
	struct table imported; /* BTF id to type. */
};

void types_init(struct types *types, struct arena *arena, struct lang_host *host);
void types_deinit(struct types *types);
/* Follows the host's strsize. */
void types_update_strings(struct types *types);

struct type *type_new(struct types *types, enum type_kind kind, const char *name, uint32_t size);
const struct type *type_alias(struct types *types, const char *name, const struct type *type);
const struct type *type_pointer(struct types *types, const struct type *target, uint32_t size, bool is_userland);
const struct type *type_array(struct types *types, const struct type *element, uint64_t count);
const struct type *type_function(struct types *types, const struct type *result);
/* A struct or union, or with TYPE_INTEGER an enum. `tag` may be NULL. */
struct type *type_tagged(struct types *types, enum type_kind kind, const char *tag);
/* Gives the declared members their places, as C does, and so completes the type. */
void type_define(struct tagged *tagged);

/* The types differ at most by their names. */
bool type_same(const struct type *a, const struct type *b);
/* The member called `name`, or else the anonymous one within which it lies. */
const struct member *type_find_member(const struct type *type, const char *name);
const char *type_name(struct types *types, const struct type *type);

/* kernel_types.c. Each of these loads the kernel's BTF, and finds nothing if that fails. */
const struct type *kernel_typedef(struct types *types, const char *name);
const struct type *kernel_enum(struct types *types, const char *tag);
const struct type *kernel_type_by_id(struct types *types, uint32_t id);
const struct type *kernel_symbol_type(struct types *types, const char *name);
bool kernel_enumerator(struct types *types, const char *name, const struct type **type, int64_t *value);
/* Turns TAGGED_NAMED into TAGGED_KERNEL or TAGGED_MISSING. */
void kernel_find_record(struct tagged *tagged);
void kernel_import_members(struct tagged *tagged);
