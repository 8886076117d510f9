#include "trace/provider/async/block_on_types.h"

#include <dwarf.h>

#include "base/text.h"

enum { WRAPPERS_MAX = 16 };

bool find_pinned_type(Dwarf_Die *variable, Dwarf_Die *out)
{
	struct rust_member pointer = { 0 };
	return rust_type_of(variable, &pointer.type) && text_starts_with(rust_name(&pointer.type), "Pin<&mut ") &&
	       rust_pointer_inside(&pointer) && rust_type_of(&pointer.type, out);
}

bool find_given_type(Dwarf_Die *block_on, Dwarf_Die *out)
{
	Dwarf_Attribute attribute;
	Dwarf_Die function, child;
	if (!dwarf_formref_die(dwarf_attr_integrate(block_on, DW_AT_specification, &attribute), &function) &&
	    !dwarf_formref_die(dwarf_attr(block_on, DW_AT_abstract_origin, &attribute), &function))
		function = *block_on;
	bool is_found = false;
	for (int status = dwarf_child(&function, &child); status == 0; status = dwarf_siblingof(&child, &child)) {
		if (dwarf_tag(&child) == DW_TAG_template_type_parameter)
			is_found = rust_type_of(&child, out);
	}
	return is_found;
}

static bool find_only_awaitee(const struct rust_enum *states, struct rust_member *out)
{
	size_t count = 0;
	VEC_FOR (state, &states->variants) {
		struct rust_member awaitee;
		if (!rust_member(&state->body.type, "__awaitee", &awaitee))
			continue;
		*out = awaitee;
		out->offset += state->body.offset;
		count++;
	}
	return count == 1;
}

static bool find_inner(Dwarf_Die *type, struct rust_member *out)
{
	AUTO(rust_enum_deinit) struct rust_enum states = { 0 };
	if (rust_enum_init(&states, type))
		return find_only_awaitee(&states, out);
	return rust_member(type, "future", out) || rust_member(type, "future1", out) ||
	       (text_starts_with(rust_name(type), "GenFuture<") && rust_member(type, "__0", out));
}

/* No type has itself among its arguments, so one that has the user's there is a wrapper. */
struct rust_member find_users_future(Dwarf_Die *type, const char *spelling)
{
	struct rust_member future = { .type = *type }, inner;
	for (int i = 0; i < WRAPPERS_MAX; i++) {
		if (!strstr(strchr(rust_name(&future.type), '<') ?: "", spelling) || !find_inner(&future.type, &inner))
			break;
		inner.offset += future.offset;
		future = inner;
	}
	return future;
}
