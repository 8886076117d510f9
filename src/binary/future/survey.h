/*
 * What no entry of a type links to: its path, its definition, the body of a coroutine, and the vtables of a trait. One
 * pass over a module's namespaces finds them all.
 */
#pragma once

#include "base/buf.h"
#include "binary/object/dwarf.h"

struct survey;

struct rust_vtable {
	uint64_t address;
	const char *trait; /* Its path, which is followed by other text. */
	Dwarf_Die type;
};

struct rust_vtables VEC_OF(struct rust_vtable);

/* `dwarf` must outlive it. */
struct survey *survey_new(struct dwarf_index *dwarf);
void survey_free(struct survey *survey);

/* Adds the modules and functions that an entry is in, each followed by "::". */
void survey_add_scopes(const struct survey *survey, Dwarf_Die *entry, struct buf *out);
/* The same, and then its name without generic arguments. */
void survey_add_path(const struct survey *survey, Dwarf_Die *type, struct buf *out);
/* Whether the module has a poll() for the type, with any arguments. */
bool survey_is_polled(const struct survey *survey, Dwarf_Die *type);
/* Replaces a declaration, which is all that ThinLTO imports into another unit, with the definition. */
MUST_USE bool survey_define(const struct survey *survey, Dwarf_Die *type);
/* Adds the functions that run a coroutine: one for each set of generic arguments, in each unit that has it. */
void survey_bodies(const struct survey *survey, Dwarf_Die *coroutine, struct dwarf_entries *out);
const struct rust_vtables *survey_vtables(const struct survey *survey);
