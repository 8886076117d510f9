/* A module is an executable or a shared library, read once however many processes map it. */
#pragma once

#include "base/table.h"
#include "binary/object/usdt.h"
#include "binary/symbol/symbolizer.h"
#include "stack/file_cache.h"

/* The fields are for reading. */
struct module {
	struct elf_file *elf;
	struct file_identity identity;
	const char *name;
	const char *soname; /* NULL if it has none. */
	bool is_executable;
	bool is_go;
	struct arena *arena;
	struct symbolizer *symbolizer;

	/* Each is read when first asked for. */
	struct usdt_notes notes;
	bool has_read_notes;
	const struct function_list *functions;
	const char **function_names; /* Demangled, by index in `functions`. */
	struct word_index *words;
	struct frames *frames;
	struct calls *calls;
	struct entrances *entrances;
};

struct module_list VEC_OF(struct module *);

struct modules {
	struct symbolizer *symbolizer; /* These two are the trace's. */
	struct file_cache *files;
	struct table by_identity;
	struct arena arena;
};

void modules_deinit(struct modules *modules);
/* The error says why the file cannot have probes. */
MUST_USE struct error *modules_get(struct modules *modules, struct elf_file *elf, struct module **out);
MUST_USE struct error *modules_open(struct modules *modules, const char *path, struct module **out);

bool module_is_file(const struct module *module, const struct elf_file *elf);
bool module_list_has(const struct module_list *list, const struct module *module);

/* By its name, its soname, either up to a dot (libc), or `a.out` for an executable. `!` negates. */
bool module_matches(const struct module *module, const char *glob);
const struct usdt_notes *module_notes(struct module *module);
bool module_is_stripped(struct module *module);
/* The file that has the symbols that were stripped from this one, or NULL. */
struct elf_file *module_debug_file(struct module *module);
