/* Rust's types, as rustc writes them in DWARF. What is missing or malformed reads as empty. */
#pragma once

#include <elfutils/libdw.h>

#include "base/vec.h"

struct rust_member {
	const char *name;
	uint32_t offset;
	Dwarf_Die type;
	Dwarf_Die entry;
};

struct rust_members VEC_OF(struct rust_member);

struct rust_variant {
	bool is_default; /* It has every tag that no other has: the one with the niche, or the only one. */
	uint64_t tag;
	struct rust_member body; /* A struct with the variant's name and its members. */
};

/* An enum with data, or a coroutine. */
struct rust_enum {
	const char *tag_name;
	uint32_t tag_offset;
	uint64_t tag_size; /* 0 if there is only one variant. */
	VEC(struct rust_variant) variants;
};

/* With no path. It is never NULL. */
const char *rust_name(Dwarf_Die *entry);
uint64_t rust_number(Dwarf_Die *entry, unsigned attribute);
MUST_USE bool rust_type_of(Dwarf_Die *entry, Dwarf_Die *out);
/* The first generic argument. */
MUST_USE bool rust_argument(Dwarf_Die *type, Dwarf_Die *out);
/* Its type. */
MUST_USE bool rust_first_parameter(Dwarf_Die *function, Dwarf_Die *out);

/* In the order of the source. */
void rust_members(Dwarf_Die *type, struct rust_members *out);
/* `path` is names with dots between them. The offset is from the start of `type`. */
MUST_USE bool rust_member(Dwarf_Die *type, const char *path, struct rust_member *out);
/* Goes into the first member that has a size until it is a pointer, as in Vec, NonNull or AtomicPtr. */
MUST_USE bool rust_pointer_inside(struct rust_member *member);

MUST_USE bool rust_enum_init(struct rust_enum *out, Dwarf_Die *type);
void rust_enum_deinit(struct rust_enum *variants);
bool rust_is_coroutine(const struct rust_enum *variants);
/* Whether a pointer, thin or fat, is a Box or `&mut`, so that nobody else can be using what it points to. */
bool rust_is_exclusive(Dwarf_Die *pointer);
