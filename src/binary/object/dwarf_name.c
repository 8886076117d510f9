/*
 * gcc gives no linkage name to a C++ function that other files cannot call, which includes most lambdas. Once that is
 * inlined, only its place in the tree of entries tells one operator() from another.
 */
#include "binary/object/dwarf_name.h"

#include <dwarf.h>

#include "base/text.h"
#include "binary/symbol/demangle.h"

enum { NESTING_MAX = 32, REFERENCES_MAX = 8 };

struct path {
	Dwarf_Die parents[NESTING_MAX]; /* The outermost comes first. The unit is not one of them. */
	size_t count;
};

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

const char *entry_name(Dwarf_Die *die)
{
	return text_of(die, DW_AT_name);
}

const char *entry_linkage_name(Dwarf_Die *die)
{
	return text_of(die, DW_AT_linkage_name) ?: text_of(die, DW_AT_MIPS_linkage_name);
}

static Dwarf_Die declaration_of(Dwarf_Die die)
{
	Dwarf_Attribute link;
	Dwarf_Die next;
	for (int i = 0; i < REFERENCES_MAX; i++) {
		if (!dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &link)
					       ?: dwarf_attr(&die, DW_AT_specification, &link),
				       &next))
			break;
		die = next;
	}
	return die;
}

/* Entries have no link to their parents, but one lies inside the last child that starts before it. */
static bool find_path(Dwarf_Die *die, struct path *out)
{
	Dwarf_Die parent;
	if (!dwarf_diecu(die, &parent, NULL, NULL))
		return false;
	for (out->count = 0; out->count < NESTING_MAX; out->parents[out->count++] = parent) {
		Dwarf_Die child;
		if (dwarf_child(&parent, &child) != 0)
			return false;
		do
			parent = child;
		while (dwarf_siblingof(&parent, &child) == 0 && child.addr > parent.addr && child.addr <= die->addr);
		if (parent.addr == die->addr)
			return true;
	}
	return false;
}

void entry_add_path(struct buf *out, Dwarf_Die *die)
{
	Dwarf_Die declaration = declaration_of(*die);
	struct path path;
	if (!find_path(&declaration, &path))
		path.count = 0;
	for (size_t i = 0; i < path.count; i++)
		buf_printf(out, "%s::", entry_name(&path.parents[i]) ?: "");
	buf_puts(out, entry_name(die) ?: "");
}

/* The call operator of a lambda is the only one that a compiler declares, and of a generic one, only its instances. */
static bool is_lambda(Dwarf_Die *type)
{
	Dwarf_Die member;
	if (dwarf_child(type, &member) != 0)
		return false;
	do {
		const char *name = dwarf_tag(&member) == DW_TAG_subprogram ? entry_name(&member) : NULL;
		if (name && text_starts_with(name, "operator()"))
			return true;
	} while (dwarf_siblingof(&member, &member) == 0);
	return false;
}

/* NULL for what is no scope. */
static const char *scope_name(Dwarf_Die *die)
{
	Dwarf_Attribute signature;
	Dwarf_Die whole;
	const char *name = entry_name(die);
	switch (dwarf_tag(die)) {
	case DW_TAG_namespace:
		return name ?: "(anonymous namespace)";
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
		if (!name && dwarf_formref_die(dwarf_attr(die, DW_AT_signature, &signature), &whole))
			name = entry_name(&whole);
		if (name && !text_starts_with(name, "<lambda"))
			return name;
		return is_lambda(die) ? "{lambda}" : "{unnamed type}";
	default:
		return NULL;
	}
}

static void add_name(struct buf *out, Dwarf_Die *die, int depth)
{
	const char *mangled = entry_linkage_name(die);
	if (mangled && demangle(out, mangled, strlen(mangled)))
		return;
	Dwarf_Die declaration = declaration_of(*die);
	struct path path;
	if (depth == REFERENCES_MAX || !find_path(&declaration, &path))
		path.count = 0;
	/* What other files can call with no linkage name is extern "C", and known by that name alone. */
	if (path.count && dwarf_tag(&path.parents[path.count - 1]) == DW_TAG_namespace &&
	    dwarf_hasattr(&declaration, DW_AT_external))
		path.count = 0;

	size_t first = path.count;
	while (first > 0 && dwarf_tag(&path.parents[first - 1]) != DW_TAG_subprogram)
		first--;
	if (first > 0) {
		add_name(out, &path.parents[first - 1], depth + 1);
		buf_puts(out, "::");
	}
	for (size_t i = first; i < path.count; i++) {
		const char *scope = scope_name(&path.parents[i]);
		if (scope)
			buf_printf(out, "%s::", scope);
	}
	buf_puts(out, entry_name(die) ?: "[inlined]");
}

const char *entry_qualified_name(struct arena *arena, Dwarf_Die *unit, Dwarf_Die *die)
{
	enum { LANG_C_PLUS_PLUS_17 = 0x2a, LANG_C_PLUS_PLUS_20 = 0x2b }; /* Newer than some <dwarf.h>. */
	switch (dwarf_srclang(unit)) {
	case DW_LANG_C_plus_plus:
	case DW_LANG_C_plus_plus_03:
	case DW_LANG_C_plus_plus_11:
	case DW_LANG_C_plus_plus_14:
	case LANG_C_PLUS_PLUS_17:
	case LANG_C_PLUS_PLUS_20: {
		AUTO_BUF struct buf name = { 0 };
		add_name(&name, die, 0);
		return arena_strdup(arena, buf_text(&name));
	}
	default:
		return entry_name(die);
	}
}
