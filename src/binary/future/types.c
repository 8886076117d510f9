#include "binary/future/types.h"

#include <dwarf.h>

#include "base/text.h"

enum { NESTING_MAX = 16, SEARCH_STEPS = 64 };

#define CHILDREN_FOR(child, parent)                                                                                    \
	for (int status_ = dwarf_child(parent, &(child)); status_ == 0; status_ = dwarf_siblingof(&(child), &(child)))

const char *rust_name(Dwarf_Die *entry)
{
	return dwarf_diename(entry) ?: "";
}

uint64_t rust_number(Dwarf_Die *entry, unsigned attribute)
{
	Dwarf_Attribute found;
	Dwarf_Word number;
	return dwarf_formudata(dwarf_attr_integrate(entry, attribute, &found), &number) == 0 ? number : 0;
}

bool rust_type_of(Dwarf_Die *entry, Dwarf_Die *out)
{
	Dwarf_Attribute link;
	return dwarf_formref_die(dwarf_attr_integrate(entry, DW_AT_type, &link), out);
}

static bool find_child(Dwarf_Die *parent, int tag, Dwarf_Die *out)
{
	CHILDREN_FOR (*out, parent) {
		if (dwarf_tag(out) == tag)
			return true;
	}
	return false;
}

bool rust_argument(Dwarf_Die *type, Dwarf_Die *out)
{
	Dwarf_Die parameter;
	return find_child(type, DW_TAG_template_type_parameter, &parameter) && rust_type_of(&parameter, out);
}

bool rust_first_parameter(Dwarf_Die *function, Dwarf_Die *out)
{
	Dwarf_Die parameter;
	return find_child(function, DW_TAG_formal_parameter, &parameter) && rust_type_of(&parameter, out);
}

static bool read_member(Dwarf_Die *entry, struct rust_member *out)
{
	*out = (struct rust_member){ .name = rust_name(entry),
				     .offset = rust_number(entry, DW_AT_data_member_location),
				     .entry = *entry };
	return dwarf_tag(entry) == DW_TAG_member && rust_type_of(entry, &out->type);
}

void rust_members(Dwarf_Die *type, struct rust_members *out)
{
	Dwarf_Die child;
	struct rust_member member;
	CHILDREN_FOR (child, type) {
		if (dwarf_tag(&child) == DW_TAG_member && read_member(&child, &member))
			VEC_PUSH(out, member);
	}
}

static bool enter(struct rust_member *outer, const char *name, size_t length)
{
	Dwarf_Die child;
	const uint32_t offset = outer->offset;
	CHILDREN_FOR (child, &outer->type) {
		const char *found = dwarf_tag(&child) == DW_TAG_member ? rust_name(&child) : "";
		if (strncmp(found, name, length) == 0 && !found[length] && read_member(&child, outer)) {
			outer->offset += offset;
			return true;
		}
	}
	return false;
}

bool rust_member(Dwarf_Die *type, const char *path, struct rust_member *out)
{
	*out = (struct rust_member){ .type = *type };
	for (size_t length; *path; path += length + (path[length] == '.')) {
		length = strcspn(path, ".");
		if (!enter(out, path, length))
			return false;
	}
	return true;
}

bool rust_pointer_inside(struct rust_member *member)
{
	for (int depth = 0; depth < NESTING_MAX && dwarf_tag(&member->type) != DW_TAG_pointer_type; depth++) {
		AUTO_VEC struct rust_members members = { 0 };
		rust_members(&member->type, &members);
		VEC_FOR (inner, &members) {
			if (dwarf_bytesize(&inner->type) != 0) {
				inner->offset += member->offset;
				*member = *inner;
				break;
			}
		}
	}
	return dwarf_tag(&member->type) == DW_TAG_pointer_type;
}

/* Whether a type of no size has no value either, as Infallible has not. `steps` bounds the search. */
static bool is_impossible(Dwarf_Die *type, int *steps)
{
	Dwarf_Die child, inner;
	if (--*steps < 0 || text_equal(rust_name(type), "!"))
		return *steps >= 0;
	if (dwarf_tag(type) == DW_TAG_enumeration_type)
		return !find_child(type, DW_TAG_enumerator, &child);
	if (find_child(type, DW_TAG_variant_part, &inner))
		return !find_child(&inner, DW_TAG_variant, &child);
	CHILDREN_FOR (child, type) {
		if (dwarf_tag(&child) == DW_TAG_member && rust_type_of(&child, &inner) && dwarf_bytesize(&inner) == 0 &&
		    is_impossible(&inner, steps))
			return true;
	}
	return false;
}

/* The layout leaves out a variant that cannot be. DWARF has it all the same, with no tag or with another's. */
static bool is_absent(struct rust_variant *variant)
{
	int steps = SEARCH_STEPS;
	return is_impossible(&variant->body.type, &steps);
}

bool rust_enum_init(struct rust_enum *out, Dwarf_Die *type)
{
	Dwarf_Die part, child, entry;
	Dwarf_Attribute link;
	struct rust_member tag;
	*out = (struct rust_enum){ .tag_name = "" };
	if (!find_child(type, DW_TAG_variant_part, &part))
		return false;
	if (dwarf_formref_die(dwarf_attr(&part, DW_AT_discr, &link), &entry) && read_member(&entry, &tag))
		*out = (struct rust_enum){ .tag_name = tag.name,
					   .tag_offset = tag.offset,
					   .tag_size = rust_number(&tag.type, DW_AT_byte_size) };
	const uint64_t mask = out->tag_size < sizeof(uint64_t) ? (1ULL << 8 * out->tag_size) - 1 : UINT64_MAX;
	CHILDREN_FOR (child, &part) {
		struct rust_variant variant = { .is_default = !dwarf_hasattr(&child, DW_AT_discr_value),
						.tag = rust_number(&child, DW_AT_discr_value) & mask };
		if (dwarf_tag(&child) == DW_TAG_variant && find_child(&child, DW_TAG_member, &entry) &&
		    read_member(&entry, &variant.body) && (rust_is_coroutine(out) || !is_absent(&variant)))
			VEC_PUSH(&out->variants, variant);
	}
	return true;
}

void rust_enum_deinit(struct rust_enum *variants)
{
	vec_deinit(&variants->variants);
}

bool rust_is_coroutine(const struct rust_enum *variants)
{
	return text_equal(variants->tag_name, "__state");
}

bool rust_is_exclusive(Dwarf_Die *pointer)
{
	return text_starts_with(rust_name(pointer), "&mut ") ||
	       text_starts_with(rust_name(pointer), "alloc::boxed::Box<");
}
