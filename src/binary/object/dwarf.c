/*
 * libdw's own dwarf_getscopes() walks a whole unit for each address, and relies on .debug_aranges, which clang leaves
 * out. Here three levels are each indexed at the first question that reaches them: the file's units, a unit's
 * functions, and a function's inlined calls.
 *
 * libdw would open the files that DWARF names (dwz's shared file, split units) by itself, and those paths are the
 * target's to choose. So the shared file is always supplied, and split units are never asked for.
 */
#include "binary/object/dwarf.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>

#include "base/search.h"
#include "base/text.h"

enum { NESTING_MAX = 256 };

/* A unit, a function or an inlined call. */
struct scope {
	Dwarf_Die die;
	struct scope *caller; /* Of an inlined call. */
	bool is_indexed;
	struct ranges VEC_OF(struct range) parts;
};

struct range {
	uint64_t start;
	uint64_t end;
	struct scope *scope;
};

struct dwarf_index {
	struct arena arena;
	Dwarf *dwarf;
	Dwarf *shared;
	struct elf_file *shared_file;
	uint64_t code_start;
	struct ranges units;
};

bool elf_has_dwarf(const struct elf_file *file)
{
	const struct elf_section *section = elf_find_section(file, ".debug_info");
	return (section && section->type != SHT_NOBITS) || elf_find_section(file, ".zdebug_info");
}

/* Returns the new scope, or NULL if the entry has no code. Linkers move the code that they discard to about 0. */
static struct scope *add_ranges(struct dwarf_index *index, struct ranges *ranges, Dwarf_Die *die)
{
	struct scope *scope = NULL;
	Dwarf_Addr base;
	Dwarf_Addr start;
	Dwarf_Addr end;
	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		if (start >= end || start < index->code_start)
			continue;
		if (!scope) {
			scope = ARENA_NEW(&index->arena, struct scope);
			scope->die = *die;
		}
		ARENA_PUSH(&index->arena, ranges, (struct range){ start, end, scope });
	}
	return scope;
}

static int compare_ranges(const void *left, const void *right)
{
	const struct range *a = left;
	const struct range *b = right;
	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->end, b->end);
}

static struct scope *find_scope(const struct ranges *sorted, uint64_t address)
{
	size_t count = VEC_COUNT_UP_TO(sorted, start, address);
	return count > 0 && address < sorted->items[count - 1].end ? sorted->items[count - 1].scope : NULL;
}

static bool can_hold_functions(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
	       tag == DW_TAG_lexical_block || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
	       tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type;
}

static void index_functions(struct dwarf_index *index, struct scope *unit, Dwarf_Die *parent, int depth)
{
	Dwarf_Die die;
	if (depth > NESTING_MAX || dwarf_child(parent, &die) != 0)
		return;
	do {
		int tag = dwarf_tag(&die);
		if (tag == DW_TAG_subprogram &&
		    (dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges)))
			add_ranges(index, &unit->parts, &die);
		if (can_hold_functions(tag))
			index_functions(index, unit, &die, depth + 1);
	} while (dwarf_siblingof(&die, &die) == 0);
}

/* A call is listed after its caller, so the last range that holds an address is the innermost. */
static void index_calls(struct dwarf_index *index, struct scope *function, struct scope *caller, Dwarf_Die *parent,
			int depth)
{
	Dwarf_Die die;
	if (depth > NESTING_MAX || dwarf_child(parent, &die) != 0)
		return;
	do {
		int tag = dwarf_tag(&die);
		if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block)
			index_calls(index, function, caller, &die, depth + 1);
		struct scope *call =
			tag == DW_TAG_inlined_subroutine ? add_ranges(index, &function->parts, &die) : NULL;
		if (call) {
			call->caller = caller;
			index_calls(index, function, call, &die, depth + 1);
		}
	} while (dwarf_siblingof(&die, &die) == 0);
}

static struct scope *innermost_scope(struct dwarf_index *index, struct scope *unit, uint64_t address)
{
	if (!unit->is_indexed) {
		index_functions(index, unit, &unit->die, 0);
		VEC_SORT(&unit->parts, compare_ranges);
		unit->is_indexed = true;
	}
	struct scope *function = find_scope(&unit->parts, address);
	if (!function)
		return NULL;
	if (!function->is_indexed) {
		index_calls(index, function, function, &function->die, 0);
		function->is_indexed = true;
	}
	for (size_t i = function->parts.count; i-- > 0;) {
		const struct range *range = &function->parts.items[i];
		if (range->start <= address && address < range->end)
			return range->scope;
	}
	return function;
}

static const char *string_attribute(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool number_attribute(Dwarf_Die *die, unsigned name, Dwarf_Word *out)
{
	Dwarf_Attribute attribute;
	return dwarf_formudata(dwarf_attr(die, name, &attribute), out) == 0;
}

static void find_line(struct scope *unit, uint64_t address, struct dwarf_frame *frame)
{
	Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
	int line = 0;
	if (row && dwarf_lineno(row, &line) == 0) {
		frame->file = dwarf_linesrc(row, NULL, NULL);
		frame->line = line;
	}
}

static void find_call_site(struct scope *unit, struct scope *call, struct dwarf_frame *frame)
{
	Dwarf_Files *files;
	Dwarf_Word file;
	Dwarf_Word line;
	if (number_attribute(&call->die, DW_AT_call_file, &file) &&
	    number_attribute(&call->die, DW_AT_call_line, &line) && dwarf_getsrcfiles(&unit->die, &files, NULL) == 0) {
		frame->file = dwarf_filesrc(files, file, NULL, NULL);
		frame->line = line;
	}
}

/* Adds the frames of the scope's callers, and then its own, which it returns. */
static struct dwarf_frame *add_frames(struct scope *unit, struct scope *scope, bool lines, struct dwarf_frames *out)
{
	if (scope->caller) {
		struct dwarf_frame *caller = add_frames(unit, scope->caller, lines, out);
		if (lines)
			find_call_site(unit, scope, caller);
	}
	struct dwarf_frame frame = {
		.name = string_attribute(&scope->die, DW_AT_name),
		.linkage_name = string_attribute(&scope->die, DW_AT_linkage_name),
	};
	if (!frame.linkage_name)
		frame.linkage_name = string_attribute(&scope->die, DW_AT_MIPS_linkage_name);
	return VEC_PUSH(out, frame);
}

void dwarf_index_find(struct dwarf_index *index, uint64_t address, bool lines, struct dwarf_frames *out)
{
	struct scope *unit = find_scope(&index->units, address);
	if (!unit)
		return;
	struct scope *scope = innermost_scope(index, unit, address);
	struct dwarf_frame *last =
		scope ? add_frames(unit, scope, lines, out) : VEC_PUSH(out, (struct dwarf_frame){ 0 });
	if (lines)
		find_line(unit, address, last);
}

static uint64_t code_start(const struct elf_file *file)
{
	uint64_t start = UINT64_MAX;
	VEC_FOR (section, &file->sections) {
		if (section->flags & SHF_EXECINSTR)
			start = MIN(start, section->address);
	}
	return start;
}

/* libdw inflates every section that it knows at once. Those about variables are half of the bytes, and not needed. */
static void hide_unused_sections(const struct elf_file *file)
{
	static const char *const unused[] = { ".debug_loc", ".debug_mac", ".debug_pub", ".debug_frame",
					      ".debug_aranges" };
	VEC_FOR (section, &file->sections) {
		Elf_Scn *handle = elf_getscn(elf_file_handle(file), section - file->sections.items);
		GElf_Shdr header;
		for (size_t i = 0; i < ARRAY_LEN(unused); i++) {
			if (text_starts_with(section->name, unused[i]) && gelf_getshdr(handle, &header)) {
				header.sh_name = 0;
				gelf_update_shdr(handle, &header);
			}
		}
	}
}

static struct error *open_dwarf(struct dwarf_index *index, struct elf_file *file, shared_dwarf_finder *find_shared,
				void *context)
{
	hide_unused_sections(file);
	index->dwarf = dwarf_begin_elf(elf_file_handle(file), DWARF_C_READ, NULL);
	if (!index->dwarf)
		return error_new("cannot read the DWARF of %s: %s", file->path, dwarf_errmsg(-1));
	const char *path;
	const void *build_id;
	ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(index->dwarf, &path, &build_id);
	if (id_size <= 0)
		return NULL;
	index->shared_file = find_shared(context, path, reader_of(build_id, id_size));
	if (index->shared_file)
		index->shared = dwarf_begin_elf(elf_file_handle(index->shared_file), DWARF_C_READ, NULL);
	if (!index->shared)
		return error_new("cannot read the DWARF of %s: it needs %s", file->path, path);
	dwarf_setalt(index->dwarf, index->shared);
	dwarf_setalt(index->shared, index->shared);
	return NULL;
}

struct error *dwarf_index_new(struct elf_file *file, shared_dwarf_finder *find_shared, void *context,
			      struct dwarf_index **out)
{
	struct dwarf_index *index = NEW(struct dwarf_index);
	struct error *error = open_dwarf(index, file, find_shared, context);
	if (error) {
		dwarf_index_free(index);
		return error;
	}
	index->code_start = code_start(file);
	Dwarf_Die die;
	uint8_t type;
	for (Dwarf_CU *unit = NULL; dwarf_get_units(index->dwarf, unit, &unit, NULL, &type, &die, NULL) == 0;) {
		if (type == DW_UT_compile || type == DW_UT_skeleton)
			add_ranges(index, &index->units, &die);
	}
	VEC_SORT(&index->units, compare_ranges);
	*out = index;
	return NULL;
}

void dwarf_index_free(struct dwarf_index *index)
{
	if (!index)
		return;
	dwarf_end(index->dwarf);
	dwarf_end(index->shared);
	elf_file_unref(index->shared_file);
	arena_deinit(&index->arena);
	free(index);
}
