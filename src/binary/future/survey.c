#include "binary/future/survey.h"

#include <dwarf.h>

#include "base/map.h"
#include "base/search.h"
#include "base/text.h"
#include "binary/future/types.h"

enum { NESTING_MAX = 64, BODIES_MAX = 256 };

/* A namespace. The first stands for the top of every unit. */
struct scope {
	const char *name;
	uint64_t hash; /* Of its path. */
	size_t parent;
};

/* The entries from this place in memory to the next are directly in one scope. */
struct stretch {
	uint64_t start;
	size_t scope;
};

struct body {
	uint64_t key;
	Dwarf_Die entry;
};

struct definition {
	Dwarf_Die entry;
	bool is_ambiguous; /* Two versions of a crate have the same paths. */
};

DEFINE_MAP(definitions, uint64_t, struct definition, map_hash_bytes, map_equal_bytes);

DEFINE_MAP(path_set, uint64_t, struct map_no_value, map_hash_bytes, map_equal_bytes);

struct survey {
	struct path_set polled;
	struct definitions definitions;
	VEC(struct scope) scopes;
	VEC(struct stretch) stretches;
	VEC(struct body) bodies;
	struct rust_vtables vtables;
};

/* The same for {async_fn#0}<T> and for {async_fn_env#0}<U>. */
static uint64_t body_key(const struct scope *scope, const char *name)
{
	const char *number = name + strcspn(name, "#");
	return hash_more(scope->hash, number, strcspn(number, "}"));
}

static uint64_t type_key(const struct scope *scope, Dwarf_Die *type)
{
	const char *name = rust_name(type);
	return hash_more(scope->hash, name, strlen(name));
}

static void add_definition(struct survey *survey, size_t scope, Dwarf_Die *type)
{
	bool is_new;
	struct definition *known =
		&definitions_insert(&survey->definitions, type_key(&survey->scopes.items[scope], type), &is_new)->value;
	if (is_new)
		known->entry = *type;
	else if (dwarf_bytesize(type) != dwarf_bytesize(&known->entry))
		known->is_ambiguous = true;
}

static void add_polled(struct survey *survey, Dwarf_Die *poll)
{
	static const char pin[] = "Pin<&mut ";
	Dwarf_Die self;
	if (!rust_first_parameter(poll, &self) || !text_starts_with(rust_name(&self), pin))
		return;
	const char *path = rust_name(&self) + strlen(pin);
	path_set_insert(&survey->polled, hash_bytes(path, strcspn(path, "<>")), NULL);
}

static void add_function(struct survey *survey, size_t scope, Dwarf_Die *function)
{
	const char *name = rust_name(function);
	if (text_starts_with(name, "{async_"))
		VEC_PUSH(&survey->bodies,
			 (struct body){ .key = body_key(&survey->scopes.items[scope], name), .entry = *function });
	else if (text_equal(name, "poll") || text_starts_with(name, "poll<"))
		add_polled(survey, function);
}

/* It is a variable called <TYPE as TRAIT>::{vtable}. */
static void add_vtable(struct survey *survey, Dwarf_Die *variable)
{
	const char *name = rust_name(variable);
	struct rust_vtable vtable = { 0 };
	if (name[0] != '<' || !text_ends_with(name, ">::{vtable}"))
		return;
	size_t depth = 0;
	for (const char *at = name; *at && !vtable.trait; at++) {
		depth += (*at == '<') - (*at == '>' && at[-1] != '-');
		if (depth == 1 && text_starts_with(at, " as "))
			vtable.trait = at + strlen(" as ");
	}
	Dwarf_Attribute attribute, indexed;
	Dwarf_Die layout;
	Dwarf_Op *place;
	size_t count;
	if (!vtable.trait || !rust_type_of(variable, &layout) ||
	    !dwarf_formref_die(dwarf_attr(&layout, DW_AT_containing_type, &attribute), &vtable.type) ||
	    dwarf_getlocation(dwarf_attr(variable, DW_AT_location, &attribute), &place, &count) != 0 || count != 1)
		return;
	if (place->atom == DW_OP_addr)
		vtable.address = place->number;
	else if (dwarf_getlocation_attr(&attribute, place, &indexed) != 0 || dwarf_formaddr(&indexed, &vtable.address))
		return;
	if (vtable.address)
		VEC_PUSH(&survey->vtables, vtable);
}

static size_t add_scope(struct survey *survey, size_t parent, const char *name)
{
	const uint64_t hash = hash_more(survey->scopes.items[parent].hash, name, strlen(name));
	VEC_PUSH(&survey->scopes, (struct scope){ .name = name, .hash = hash, .parent = parent });
	return survey->scopes.count - 1;
}

/* Returns what dwarf_move_to_sibling() needs. */
static const uint8_t *visit(struct survey *survey, Dwarf_Die *parent, size_t scope, int depth)
{
	Dwarf_Die entry;
	const uint8_t *end = NULL;
	if (depth > NESTING_MAX || dwarf_child(parent, &entry) != 0)
		return NULL;
	do {
		const int tag = dwarf_tag(&entry);
		if (tag == DW_TAG_namespace) {
			end = visit(survey, &entry, add_scope(survey, scope, rust_name(&entry)), depth + 1);
			continue;
		}
		if (!survey->stretches.count || VEC_LAST(&survey->stretches)->scope != scope)
			VEC_PUSH(&survey->stretches,
				 (struct stretch){ .start = (uintptr_t)entry.addr, .scope = scope });
		if (tag == DW_TAG_variable)
			add_vtable(survey, &entry);
		else if (tag == DW_TAG_structure_type && !dwarf_hasattr(&entry, DW_AT_declaration))
			add_definition(survey, scope, &entry);
		else if (tag == DW_TAG_subprogram && scope)
			add_function(survey, scope, &entry);
	} while (dwarf_move_to_sibling(&entry, &end));
	return end;
}

static int compare_stretches(const void *left, const void *right)
{
	return COMPARE(((const struct stretch *)left)->start, ((const struct stretch *)right)->start);
}

static int compare_bodies(const void *left, const void *right)
{
	const struct body *a = left, *b = right;
	return COMPARE(a->key, b->key) ?: COMPARE((uintptr_t)a->entry.addr, (uintptr_t)b->entry.addr);
}

struct survey *survey_new(struct dwarf_index *dwarf)
{
	struct survey *survey = NEW(struct survey);
	VEC_PUSH(&survey->scopes, (struct scope){ .name = "" });
	AUTO_VEC struct dwarf_entries units = { 0 };
	dwarf_index_units(dwarf, &units);
	VEC_FOR (unit, &units) {
		VEC_PUSH(&survey->stretches, (struct stretch){ .start = (uintptr_t)unit->addr });
		if (dwarf_srclang(unit) == DW_LANG_Rust)
			visit(survey, unit, 0, 0);
	}
	VEC_SORT(&survey->stretches, compare_stretches);
	VEC_SORT(&survey->bodies, compare_bodies);
	return survey;
}

void survey_free(struct survey *survey)
{
	definitions_deinit(&survey->definitions);
	path_set_deinit(&survey->polled);
	vec_deinit(&survey->scopes);
	vec_deinit(&survey->stretches);
	vec_deinit(&survey->bodies);
	vec_deinit(&survey->vtables);
	free(survey);
}

static const struct scope *scope_of(const struct survey *survey, const Dwarf_Die *entry)
{
	const size_t count = VEC_COUNT_UP_TO(&survey->stretches, start, (uintptr_t)entry->addr);
	return &survey->scopes.items[count ? survey->stretches.items[count - 1].scope : 0];
}

static void add_path(const struct survey *survey, const struct scope *scope, struct buf *out)
{
	if (scope == survey->scopes.items)
		return;
	add_path(survey, &survey->scopes.items[scope->parent], out);
	buf_puts(out, scope->name);
	buf_puts(out, "::");
}

void survey_add_scopes(const struct survey *survey, Dwarf_Die *entry, struct buf *out)
{
	add_path(survey, scope_of(survey, entry), out);
}

void survey_add_path(const struct survey *survey, Dwarf_Die *type, struct buf *out)
{
	survey_add_scopes(survey, type, out);
	buf_add(out, rust_name(type), strcspn(rust_name(type), "<"));
}

bool survey_is_polled(const struct survey *survey, Dwarf_Die *type)
{
	AUTO_BUF struct buf path = { 0 };
	survey_add_path(survey, type, &path);
	return path_set_find(&survey->polled, hash_bytes(buf_text(&path), path.size));
}

bool survey_define(const struct survey *survey, Dwarf_Die *type)
{
	const struct definitions_entry *known =
		definitions_find(&survey->definitions, type_key(scope_of(survey, type), type));
	if (known && !known->value.is_ambiguous)
		*type = known->value.entry;
	return known && !known->value.is_ambiguous;
}

void survey_bodies(const struct survey *survey, Dwarf_Die *coroutine, struct dwarf_entries *out)
{
	const uint64_t key = body_key(scope_of(survey, coroutine), rust_name(coroutine));
	for (size_t i = VEC_COUNT_UP_TO(&survey->bodies, key, key);
	     i-- > 0 && survey->bodies.items[i].key == key && out->count < BODIES_MAX;)
		VEC_PUSH(out, survey->bodies.items[i].entry);
}

const struct rust_vtables *survey_vtables(const struct survey *survey)
{
	return &survey->vtables;
}
