/*
 * libdw over sections that we supply. Left to itself, it inflates sections that nobody needs, cannot inflate zstd
 * before 0.189, and opens whatever files the DWARF names, whose paths are the target's to choose.
 */
#pragma once

#include <elfutils/libdw.h>

#include "binary/object/elf.h"

enum debug_section {
	DEBUG_INFO,
	DEBUG_ABBREV,
	DEBUG_STR,
	DEBUG_STR_OFFSETS,
	DEBUG_LINE,
	DEBUG_LINE_STR,
	DEBUG_ADDR,
	DEBUG_RANGES,
	DEBUG_RNGLISTS,
	DEBUG_TYPES,
	DEBUG_LOC,
	DEBUG_LOCLISTS,
	DEBUG_SECTION_COUNT,
};

/* How much to read. Each includes those before it. Lines and locations are large, and may need inflating. */
enum dwarf_detail { DWARF_NAMES, DWARF_LINES, DWARF_LOCATIONS };

/* A zeroed one has no sections. Their bytes must outlive it. */
struct dwarf_view {
	struct reader sections[DEBUG_SECTION_COUNT];
	Dwarf *dwarf;
	Elf *handle;
	struct view_headers *headers;
};

/* Whether the section is .debug_X or .zdebug_X, followed by `suffix`. */
bool is_debug_section(const struct elf_section *section, enum debug_section which, const char *suffix);
/* Takes the file's first such section, if it has one. It fails if that cannot be read. */
MUST_USE bool dwarf_view_take(struct dwarf_view *view, struct elf_file *file, enum debug_section which,
			      const char *suffix);
/* Sets `dwarf`, once the sections are in place. */
MUST_USE bool dwarf_view_open(struct dwarf_view *view);
/* Both steps, for an ordinary file. */
MUST_USE struct error *dwarf_view_open_file(struct dwarf_view *view, struct elf_file *file, enum dwarf_detail detail);
/* Leaves it zeroed. */
void dwarf_view_deinit(struct dwarf_view *view);
