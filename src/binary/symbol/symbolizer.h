/*
 * From a place in a file to a function, the calls inlined there, and source lines.
 *
 * Nothing is read until it is needed, and each distinct place is worked out once. The symbolizer keeps a reference to
 * each file that it has been asked about, and all that it returns is valid until it is freed or releases that file.
 * Names come from the target: pass them through base/text.h before showing them.
 */
#pragma once

#include "binary/symbol/downloads.h"
#include "binary/symbol/source_frame.h"

struct dwarf_index;
struct dwarf_visitor;
struct symbolizer;

struct symbolizer_options {
	bool inlines; /* With neither this nor `lines`, no DWARF is read. */
	bool lines;
	struct notices *notices;
	bool mangled; /* Leave names as they are in the file. */
	enum download_policy downloads;
};

struct code_name {
	const char *module;   /* The file's name, without its folder. */
	const char *function; /* Demangled. With no symbol it is the function's start address, as in "0x4f20". */
	uint64_t offset;      /* From the start of the function. */
	bool has_symbol;
	/*
	 * At least one: the function itself, then each call inlined into the one before. With no symbol, the first is
	 * named by file and start address, as in "xz`0x4f20".
	 */
	const struct source_frame *frames;
	size_t frame_count;
};

struct symbolizer *symbolizer_new(const struct symbolizer_options *options);
/* For one who learns that option late. Call it before anything is named. */
void symbolizer_set_mangled(struct symbolizer *symbolizer, bool is_mangled);
/* Accepts NULL. */
void symbolizer_free(struct symbolizer *symbolizer);
/* Frees all that it holds, names too, for each file to which nobody else has a reference. It makes no system call
 * otherwise. */
void symbolizer_release_unused(struct symbolizer *symbolizer);

/*
 * A new reference to the best file with this build id, or NULL, as for an empty id: the one at `path`, which is not
 * trusted; else a debug file or a copy in the debug folders; else debuginfod's. The result's `name` may not be that of
 * `path`. With DOWNLOAD_IN_BACKGROUND, ask again after symbolizer_finish_downloads().
 */
struct elf_file *symbolizer_find(struct symbolizer *symbolizer, const char *path, struct reader build_id);

/*
 * Names the code at `file_offset`. Never NULL. For a return address pass one less, since the call may be the last
 * instruction of its function, and add the one back to the `offset` of the result.
 */
const struct code_name *symbolizer_name(struct symbolizer *symbolizer, struct elf_file *file, uint64_t file_offset);
/* The same by the file's own address, so `file` may also be a separate debug file. */
const struct code_name *symbolizer_name_address(struct symbolizer *symbolizer, struct elf_file *file, uint64_t address);

/* If the file or its debug file has DWARF, says what keeps any of that from being read. */
MUST_USE struct error *symbolizer_check_dwarf(struct symbolizer *symbolizer, struct elf_file *file);

/*
 * A new index of the DWARF of the file or its debug file, or NULL if there is none that can be read. It starts no
 * download. With lines come the locations of variables. Free it before the symbolizer.
 */
struct dwarf_index *symbolizer_open_dwarf(struct symbolizer *symbolizer, struct elf_file *file, bool with_lines);
/* dwarf_index_visit(), if the file or its debug file has DWARF that can be read. It starts no download. */
void symbolizer_visit_dwarf(struct symbolizer *symbolizer, struct elf_file *file, uint64_t address,
			    struct dwarf_visitor *visitor);

/* The variable or function that holds the file's own `address`, demangled, or NULL. For usym() and uaddr(). */
const char *symbolizer_object(struct symbolizer *symbolizer, struct elf_file *file, uint64_t address, uint64_t *offset);

/*
 * With DOWNLOAD_IN_BACKGROUND, a file is named without its debug file until that has arrived and been taken in.
 * This starts the downloads that naming the file would, and says whether its names may still change.
 */
bool symbolizer_awaits(struct symbolizer *symbolizer, struct elf_file *file);
/* Takes in what has arrived. The result grows whenever names may have changed. Earlier names stay valid. */
size_t symbolizer_refresh(struct symbolizer *symbolizer);
/* Waits for what is on its way and takes it in. From then on the policy is DOWNLOAD_AND_WAIT. */
void symbolizer_finish_downloads(struct symbolizer *symbolizer);
/* Whatever the policy, waits for the symbols that the file lacks. Returns whether it has new ones. */
bool symbolizer_download(struct symbolizer *symbolizer, struct elf_file *file);

struct function_symbol {
	const char *name; /* Mangled, with no @VERSION. */
	uint64_t address;
	uint64_t size; /* 0 if unknown. */
	uint8_t binding;
	bool is_ifunc; /* The address is the resolver's. */
};

struct function_list VEC_OF(struct function_symbol);

/*
 * Every named function of the file, from its own tables, its debug file, MiniDebugInfo and Go's table. They are sorted
 * by address, and of several names for one address the best comes first. No name comes twice for one address.
 * Whatever the policy, it starts no download.
 */
const struct function_list *symbolizer_functions(struct symbolizer *symbolizer, struct elf_file *file);
/* The file that has the symbols that were stripped from this one, or NULL. It starts no download either. */
struct elf_file *symbolizer_debug_file(struct symbolizer *symbolizer, struct elf_file *file);
