/* Inlined calls and source lines, from DWARF. Only the units and functions that are asked about are read. */
#pragma once

#include <elfutils/libdw.h>

#include "binary/object/dwarf_view.h"

struct dwarf_index;

struct dwarf_frame {
	const char *name;	  /* Any of the strings may be NULL. They are valid while the index is. */
	const char *linkage_name; /* Mangled. */
	const char *file;
	uint32_t line;
	Dwarf_Die *entry; /* The same for every address of one function, or of one inlined call. It may be NULL. */
};

struct dwarf_frames VEC_OF(struct dwarf_frame);

/* The other files that DWARF can name. Each function returns a new reference, or NULL. */
struct dwarf_finder {
	/* That of a .gnu_debugaltlink. */
	struct elf_file *(*find_shared)(struct dwarf_finder *finder, const char *path, struct reader build_id);
	/* The first .dwp or .dwo that passes the test. `name` is that of the .dwo, from `folder`, which may be NULL. */
	struct elf_file *(*find_split)(struct dwarf_finder *finder, const char *folder, const char *name,
				       struct elf_test *test);
};

bool elf_has_dwarf(const struct elf_file *file);
/* `file` and `finder` must outlive the index. */
MUST_USE struct error *dwarf_index_new(struct elf_file *file, struct dwarf_finder *finder, enum dwarf_detail detail,
				       struct dwarf_index **out);
/* Accepts NULL. */
void dwarf_index_free(struct dwarf_index *index);

/*
 * Adds the function that holds `address`, then each call inlined into the one before, or nothing if the address is in
 * no unit. With lines, each frame has the place of its call to the next, and the last has that of the address.
 * The first time that a .dwo is missing, the frames that are known without it come with an error.
 */
MUST_USE struct error *dwarf_index_find(struct dwarf_index *index, uint64_t address, struct dwarf_frames *out);

/* The entry of the function that holds `address`, for those who read types. It is valid while the index is. */
MUST_USE bool dwarf_index_function(struct dwarf_index *index, uint64_t address, Dwarf_Die *out);

/* The path of the file, or NULL. Unlike dwarf_decl_file(), it knows where a split unit's lines are. */
const char *dwarf_index_declared_in(struct dwarf_index *index, Dwarf_Die *die);

struct dwarf_entries VEC_OF(Dwarf_Die);

/* Adds the entry of each unit, from its .dwo if it is split and that can be found. */
void dwarf_index_units(struct dwarf_index *index, struct dwarf_entries *out);
/*
 * To find a sibling, libdw reads all that an entry holds, unless the compiler has left a link, as only gcc does. Deep
 * entries would be read again for each level above them. So a walk returns the null entry that ended it, or NULL.
 *
 * `end` comes in as that of the children of `die`. If there is no sibling, it goes out as that of its parent's.
 */
bool dwarf_move_to_sibling(Dwarf_Die *die, const uint8_t **end);

struct dwarf_visitor {
	const char *word; /* Only what has this in its name or its linkage name is visited. */
	/* `host` is the function that it is inlined into, or NULL for a function itself. */
	void (*visit)(struct dwarf_visitor *visitor, const struct dwarf_frame *frame, const struct dwarf_frame *host);
	uint64_t function_address; /* During a visit: where the host, or the function itself, starts. */
};

/* Visits the functions and inlined calls of the unit that holds `address`, or with 0, those of all units. The index
 * must be new. */
void dwarf_index_visit(struct dwarf_index *index, uint64_t address, struct dwarf_visitor *visitor);
/* Looks for every .dwo, and says how many are missing. */
MUST_USE struct error *dwarf_index_check(struct dwarf_index *index);
