/*
 * libdw's own dwarf_getscopes() walks a whole unit for each address, and relies on .debug_aranges, which clang leaves
 * out. Here three levels are each indexed at the first question that reaches them: the file's units, a unit's
 * functions, and a function's inlined calls.
 */
#include "binary/object/dwarf.h"

#include <dwarf.h>

#include "base/search.h"
#include "binary/object/dwarf_name.h"
#include "binary/object/dwarf_split.h"

enum { NESTING_MAX = 256 };

/* A unit, a function or an inlined call. */
struct scope {
	Dwarf_Die die;
	struct scope *caller;	    /* Of an inlined call. */
	struct split_unit *split;   /* Of a unit whose `die` is a skeleton. */
	const char *qualified_name; /* Once it has been worked out. */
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
	struct elf_file *file;
	struct dwarf_finder *finder;
	struct dwarf_view own;
	struct dwarf_view shared;
	struct elf_file *shared_file;
	VEC(struct split_unit *) split_units;
	struct elf_file *last_split_file; /* If it is a .dwp, it holds the next unit too. */
	bool has_missed_split_unit;
	enum dwarf_detail detail;
	uint64_t code_start;
	struct ranges units;
};

bool elf_has_dwarf(const struct elf_file *file)
{
	const struct elf_section *section = elf_find_section(file, ".debug_info");
	return (section && section->type != SHT_NOBITS) || elf_find_section(file, ".zdebug_info");
}

/* Linkers move the code that they discard to about 0. */
static void add_range(struct dwarf_index *index, struct ranges *ranges, Dwarf_Die *die, struct range *range)
{
	if (range->start >= range->end || range->start < index->code_start)
		return;
	if (!range->scope) {
		range->scope = ARENA_NEW(&index->arena, struct scope);
		range->scope->die = *die;
	}
	ARENA_PUSH(&index->arena, ranges, *range);
}

/* Returns the new scope, or NULL if the entry has no code. `unit` is NULL for the entry of a unit. */
static struct scope *add_ranges(struct dwarf_index *index, const struct scope *unit, struct ranges *ranges,
				Dwarf_Die *die)
{
	struct range range = { 0 };
	struct range_list list;
	if (unit && unit->split && unit->split->file && dwarf_hasattr(die, DW_AT_ranges)) {
		if (!split_unit_ranges(unit->split, die, &list))
			return NULL;
		while (range_list_next(&list, &range.start, &range.end))
			add_range(index, ranges, die, &range);
		return range.scope;
	}
	Dwarf_Addr base;
	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &range.start, &range.end)) > 0;)
		add_range(index, ranges, die, &range);
	return range.scope;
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

bool dwarf_move_to_sibling(Dwarf_Die *die, const uint8_t **end)
{
	Dwarf_Die next;
	const uint8_t *children_end = TAKE(*end);
	if (children_end) {
		Dwarf_Off offset = dwarf_dieoffset(die) + (children_end + 1 - (const uint8_t *)die->addr);
		if (!dwarf_offdie(dwarf_cu_getdwarf(die->cu), offset, &next) || next.cu != die->cu)
			return false;
		if (*(const uint8_t *)next.addr == 0) {
			*end = next.addr;
			return false;
		}
	} else {
		int status = dwarf_siblingof(die, &next);
		if (status != 0) {
			*end = status > 0 ? next.addr : NULL;
			return false;
		}
	}
	*die = next;
	return true;
}

static const uint8_t *index_functions(struct dwarf_index *index, struct scope *unit, Dwarf_Die *parent, int depth)
{
	Dwarf_Die die;
	const uint8_t *end = NULL;
	if (depth > NESTING_MAX || dwarf_child(parent, &die) != 0)
		return NULL;
	do {
		int tag = dwarf_tag(&die);
		if (tag == DW_TAG_subprogram &&
		    (dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges)))
			add_ranges(index, unit, &unit->parts, &die);
		if (can_hold_functions(tag))
			end = index_functions(index, unit, &die, depth + 1);
	} while (dwarf_move_to_sibling(&die, &end));
	return end;
}

/* A call is listed after its caller, so the last range that holds an address is the innermost. */
static const uint8_t *index_calls(struct dwarf_index *index, const struct scope *unit, struct scope *function,
				  struct scope *caller, Dwarf_Die *parent, int depth)
{
	Dwarf_Die die;
	const uint8_t *end = NULL;
	if (depth > NESTING_MAX || dwarf_child(parent, &die) != 0)
		return NULL;
	do {
		int tag = dwarf_tag(&die);
		if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block)
			end = index_calls(index, unit, function, caller, &die, depth + 1);
		struct scope *call =
			tag == DW_TAG_inlined_subroutine ? add_ranges(index, unit, &function->parts, &die) : NULL;
		if (call) {
			call->caller = caller;
			end = index_calls(index, unit, function, call, &die, depth + 1);
		}
	} while (dwarf_move_to_sibling(&die, &end));
	return end;
}

struct split_test {
	struct elf_test test;
	struct split_unit *unit;
};

static bool holds_unit(struct elf_test *test, struct elf_file *candidate)
{
	return split_unit_open(CONTAINER_OF(test, struct split_test, test)->unit, candidate);
}

static bool open_split_unit(struct dwarf_index *index, struct split_unit *unit)
{
	if (index->last_split_file && split_unit_open(unit, index->last_split_file))
		return true;
	struct split_test test = { .test.passes = holds_unit, .unit = unit };
	struct elf_file *found = index->finder->find_split(index->finder, unit->folder, unit->name, &test.test);
	if (!found)
		return false;
	elf_file_unref(index->last_split_file);
	index->last_split_file = found;
	return true;
}

static struct error *missing_split_unit(const struct dwarf_index *index, const struct split_unit *unit, size_t others)
{
	bool has_folder = unit->folder && unit->name[0] != '/';
	AUTO_FREE char *more = others ? xasprintf(", as %s %zu more", others == 1 ? "is" : "are", others) : xstrdup("");
	return error_new("the DWARF of %s is split, and %s%s%s is missing or of another build%s", index->file->path,
			 has_folder ? unit->folder : "", has_folder ? "/" : "", unit->name, more);
}

/* Without its .dwo, a skeleton still has lines, and with clang's -fsplit-dwarf-inlining the calls as well. */
static Dwarf_Die *entries_of(struct scope *unit)
{
	return unit->split && unit->split->file ? &unit->split->die : &unit->die;
}

static struct error *index_unit(struct dwarf_index *index, struct scope *unit)
{
	bool is_missing = unit->split && !open_split_unit(index, unit->split);
	index_functions(index, unit, entries_of(unit), 0);
	VEC_SORT(&unit->parts, compare_ranges);
	unit->is_indexed = true;
	if (!is_missing || index->has_missed_split_unit || unit->parts.count > 0)
		return NULL;
	index->has_missed_split_unit = true;
	return error_wrap(missing_split_unit(index, unit->split, 0), "some inlined calls are not shown");
}

static struct scope *innermost_scope(struct dwarf_index *index, struct scope *unit, uint64_t address)
{
	struct scope *function = find_scope(&unit->parts, address);
	if (!function)
		return NULL;
	if (!function->is_indexed) {
		index_calls(index, unit, function, function, &function->die, 0);
		function->is_indexed = true;
	}
	for (size_t i = function->parts.count; i-- > 0;) {
		const struct range *range = &function->parts.items[i];
		if (range->start <= address && address < range->end)
			return range->scope;
	}
	return function;
}

static bool number_attribute(Dwarf_Die *die, unsigned name, Dwarf_Word *out)
{
	Dwarf_Attribute attribute;
	return dwarf_formudata(dwarf_attr(die, name, &attribute), out) == 0;
}

struct line_table {
	Dwarf_Files *files;
	Dwarf_Lines *rows; /* By address. */
	size_t count;
};

static bool read_line_table(struct scope *unit, struct line_table *out)
{
	if (dwarf_getsrclines(&unit->die, &out->rows, &out->count) == 0)
		return dwarf_getsrcfiles(&unit->die, &out->files, NULL) == 0;
	/* libdw takes a DWARF 4 skeleton with children for a split unit, and denies that it has lines. */
	Dwarf_Word offset;
	Dwarf_CU *hint = NULL;
	size_t file_count;
	return unit->split && number_attribute(&unit->die, DW_AT_stmt_list, &offset) &&
	       dwarf_next_lines(dwarf_cu_getdwarf(unit->die.cu), offset, &offset, &hint, &out->files, &file_count,
				&out->rows, &out->count) == 0;
}

static void find_line(const struct line_table *table, uint64_t address, struct dwarf_frame *frame)
{
	Dwarf_Line *row = NULL;
	for (size_t low = 0, high = table->count; low < high;) {
		size_t middle = (low + high) / 2;
		Dwarf_Line *candidate = dwarf_onesrcline(table->rows, middle);
		Dwarf_Addr start;
		if (dwarf_lineaddr(candidate, &start) == 0 && start <= address) {
			row = candidate;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	bool is_end;
	int line;
	if (dwarf_lineendsequence(row, &is_end) == 0 && !is_end && dwarf_lineno(row, &line) == 0) {
		frame->file = dwarf_linesrc(row, NULL, NULL);
		frame->line = line;
	}
}

static void find_call_site(const struct line_table *table, struct scope *call, struct dwarf_frame *frame)
{
	Dwarf_Word file;
	Dwarf_Word line;
	if (number_attribute(&call->die, DW_AT_call_file, &file) &&
	    number_attribute(&call->die, DW_AT_call_line, &line)) {
		frame->file = dwarf_filesrc(table->files, file, NULL, NULL);
		frame->line = line;
	}
}

static struct dwarf_frame frame_of(struct dwarf_index *index, struct scope *unit, struct scope *scope)
{
	struct dwarf_frame frame = { .name = entry_name(&scope->die),
				     .linkage_name = entry_linkage_name(&scope->die),
				     .entry = &scope->die };
	if (frame.name && !frame.linkage_name) {
		if (!scope->qualified_name)
			scope->qualified_name = entry_qualified_name(&index->arena, entries_of(unit), &scope->die);
		frame.name = scope->qualified_name;
	}
	return frame;
}

/* Adds the frames of the scope's callers, and then its own, which it returns. */
static struct dwarf_frame *add_frames(struct dwarf_index *index, struct scope *unit, struct scope *scope,
				      const struct line_table *lines, struct dwarf_frames *out)
{
	if (scope->caller) {
		struct dwarf_frame *caller = add_frames(index, unit, scope->caller, lines, out);
		if (lines)
			find_call_site(lines, scope, caller);
	}
	return VEC_PUSH(out, frame_of(index, unit, scope));
}

struct error *dwarf_index_find(struct dwarf_index *index, uint64_t address, struct dwarf_frames *out)
{
	struct scope *unit = find_scope(&index->units, address);
	if (!unit)
		return NULL;
	struct error *error = unit->is_indexed ? NULL : index_unit(index, unit);
	struct scope *scope = innermost_scope(index, unit, address);
	struct line_table table;
	const struct line_table *known = index->detail >= DWARF_LINES && read_line_table(unit, &table) ? &table : NULL;
	struct dwarf_frame *last =
		scope ? add_frames(index, unit, scope, known, out) : VEC_PUSH(out, (struct dwarf_frame){ 0 });
	if (known)
		find_line(known, address, last);
	return error;
}

bool dwarf_index_function(struct dwarf_index *index, uint64_t address, Dwarf_Die *out)
{
	struct scope *unit = find_scope(&index->units, address);
	/* A missing .dwo leaves no function to find. */
	if (unit && !unit->is_indexed)
		error_free(index_unit(index, unit));
	const struct scope *function = unit ? find_scope(&unit->parts, address) : NULL;
	if (function)
		*out = function->die;
	return function;
}

static void visit_scope(struct dwarf_index *index, struct scope *unit, struct scope *function, struct scope *scope,
			struct dwarf_visitor *visitor)
{
	if (!strstr(entry_name(&scope->die) ?: "", visitor->word) &&
	    !strstr(entry_linkage_name(&scope->die) ?: "", visitor->word))
		return;
	const struct dwarf_frame frame = frame_of(index, unit, scope), host = frame_of(index, unit, function);
	visitor->visit(visitor, &frame, scope == function ? NULL : &host);
}

static void visit_unit(struct dwarf_index *index, struct scope *unit, struct dwarf_visitor *visitor)
{
	/* A missing .dwo leaves less to visit. */
	error_free(index_unit(index, unit));
	VEC_FOR (part, &unit->parts) {
		struct scope *function = part->scope, *last = NULL;
		if (function->is_indexed)
			continue;
		index_calls(index, unit, function, function, &function->die, 0);
		function->is_indexed = true;
		visitor->function_address = part->start;
		visit_scope(index, unit, function, function, visitor);
		VEC_FOR (call, &function->parts) {
			if (call->scope != last)
				visit_scope(index, unit, function, call->scope, visitor);
			last = call->scope;
		}
	}
}

void dwarf_index_visit(struct dwarf_index *index, uint64_t address, struct dwarf_visitor *visitor)
{
	const struct scope *wanted = find_scope(&index->units, address);
	VEC_FOR (range, &index->units) {
		if (!range->scope->is_indexed && (!address || range->scope == wanted))
			visit_unit(index, range->scope, visitor);
	}
}

const char *dwarf_index_declared_in(struct dwarf_index *index, Dwarf_Die *die)
{
	struct scope whole = { 0 }, *unit = dwarf_diecu(die, &whole.die, NULL, NULL) ? &whole : NULL;
	VEC_FOR (range, &index->units) {
		if (range->scope->split && entries_of(range->scope)->cu == die->cu)
			unit = range->scope;
	}
	struct line_table table;
	Dwarf_Word file;
	if (!unit || !number_attribute(die, DW_AT_decl_file, &file) || !read_line_table(unit, &table))
		return NULL;
	return dwarf_filesrc(table.files, file, NULL, NULL);
}

void dwarf_index_units(struct dwarf_index *index, struct dwarf_entries *out)
{
	Dwarf_Die die;
	uint8_t type;
	for (Dwarf_CU *unit = NULL; dwarf_get_units(index->own.dwarf, unit, &unit, NULL, &type, &die, NULL) == 0;) {
		if (type == DW_UT_compile)
			VEC_PUSH(out, die);
	}
	VEC_FOR (unit, &index->split_units) {
		if ((*unit)->file || open_split_unit(index, *unit))
			VEC_PUSH(out, (*unit)->die);
	}
}

struct error *dwarf_index_check(struct dwarf_index *index)
{
	const struct split_unit *first = NULL;
	size_t missing = 0;
	VEC_FOR (unit, &index->split_units) {
		if ((*unit)->file)
			continue;
		if (!open_split_unit(index, *unit) && missing++ == 0)
			first = *unit;
		split_unit_close(*unit);
	}
	return first ? missing_split_unit(index, first, missing - 1) : NULL;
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

static struct error *open_shared(struct dwarf_index *index)
{
	struct reader link;
	const char *path;
	if (!elf_section_bytes(index->file, elf_find_section(index->file, ".gnu_debugaltlink"), &link) ||
	    !read_string(&link, &path) || reader_left(&link) == 0)
		return NULL;
	index->shared_file = index->finder->find_shared(index->finder, path, reader_of(link.at, reader_left(&link)));
	if (!index->shared_file)
		return error_new("cannot read the DWARF of %s: it needs %s", index->file->path, path);
	TRY(dwarf_view_open_file(&index->shared, index->shared_file, index->detail));
	dwarf_setalt(index->own.dwarf, index->shared.dwarf);
	dwarf_setalt(index->shared.dwarf, index->shared.dwarf);
	return NULL;
}

static void add_unit(struct dwarf_index *index, Dwarf_Die *die)
{
	struct scope *unit = add_ranges(index, NULL, &index->units, die);
	struct split_unit split;
	if (unit && split_unit_init(&split, &index->own, die)) {
		unit->split = arena_copy(&index->arena, &split, sizeof(split));
		ARENA_PUSH(&index->arena, &index->split_units, unit->split);
	}
}

struct error *dwarf_index_new(struct elf_file *file, struct dwarf_finder *finder, enum dwarf_detail detail,
			      struct dwarf_index **out)
{
	struct dwarf_index *index = NEW(struct dwarf_index);
	*index = (struct dwarf_index){
		.file = file, .finder = finder, .detail = detail, .code_start = code_start(file)
	};
	struct error *error = dwarf_view_open_file(&index->own, file, detail) ?: open_shared(index);
	if (error) {
		dwarf_index_free(index);
		return error;
	}
	Dwarf_Die die;
	uint8_t type;
	/* The last argument would make libdw look for a .dwo. */
	for (Dwarf_CU *unit = NULL; dwarf_get_units(index->own.dwarf, unit, &unit, NULL, &type, &die, NULL) == 0;) {
		if (type == DW_UT_compile || type == DW_UT_skeleton || type == DW_UT_split_compile)
			add_unit(index, &die);
	}
	VEC_SORT(&index->units, compare_ranges);
	*out = index;
	return NULL;
}

void dwarf_index_free(struct dwarf_index *index)
{
	if (!index)
		return;
	VEC_FOR (unit, &index->split_units)
		split_unit_close(*unit);
	dwarf_view_deinit(&index->own);
	dwarf_view_deinit(&index->shared);
	elf_file_unref(index->last_split_file);
	elf_file_unref(index->shared_file);
	arena_deinit(&index->arena);
	free(index);
}
