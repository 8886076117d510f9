/*
 * Library files: the embedded ones, and *.d in the folders given with -L.
 *
 * A file is only skimmed for the names that it declares, and not before a program uses a name that is not known. A
 * declaration is parsed when its name is first used. So the size of the library costs a script next to nothing, the
 * order of files does not matter, and a declaration that does not fit this kernel fails only the scripts that use it.
 */
#pragma once

#include "base/table.h"
#include "d/lang/tree.h"

struct lang;

struct library_file {
	const struct source *source;
	const char *name;		 /* Without its folder. */
	struct string_list requirements; /* From `#pragma D depends_on library`. */
};

struct library_entry {
	const struct library_file *file;
	uint32_t offset;
	const char *output; /* For a translator, the last word of its output type. */
	bool is_read;
};

struct library {
	bool has_embedded;
	size_t folders_read;
	const char *unread; /* A file or folder that could not be read, and why. */
	struct table files; /* By name. */
	struct table names; /* Spelt as in scope.h, to entries. */
	VEC(struct library_entry *) translators;
};

void library_deinit(struct library *library);
bool library_has_file(struct lang *lang, const char *name);
/* Parses the declaration of `name`. Returns false if there is none still to read, or if it has an error. */
bool library_load(struct lang *lang, const char *name);
/* Parses the translators to `output`. Returns the error of one that could not be read, if there is one. */
MUST_USE struct error *library_load_translators(struct lang *lang, const struct type *output);
