#include "binary/unwind/info.h"

#include <dwarf.h>

#include "base/table.h"
#include "binary/unwind/compact.h"
#include "binary/unwind/go.h"
#include "binary/unwind/idioms.h"

#ifdef UNWIND_X86_64
#define HOST_MACHINE EM_X86_64
#else
#define HOST_MACHINE EM_AARCH64
#endif

/* In order of preference, for a function that has several descriptions. */
enum source { SOURCE_GO, SOURCE_EH_FRAME, SOURCE_DEBUG_FRAME };

enum { MAX_ENTRY = (1 << 30) - 1 };

struct function {
	uint32_t offset;     /* Of its code, in the file. */
	uint32_t entry : 30; /* An offset in its section, or an index in Go's table. */
	uint32_t source : 2;
};

struct unwind_info {
	struct elf_file *file;
	struct cfi_section eh_frame;
	struct cfi_section debug_frame;
	struct go_frames go;
	VEC(struct function) functions;
	bool is_corrupt;

	struct table decoded; /* From a function's index to its struct row_list. */
};

static void add_function(struct unwind_info *info, uint64_t address, enum source source, uint64_t entry)
{
	uint64_t offset;
	if (elf_address_to_offset(info->file, address, &offset) && offset < UINT32_MAX && entry <= MAX_ENTRY)
		VEC_PUSH(&info->functions, { .offset = offset, .entry = entry, .source = source });
}

static struct cfi_section *section_of(struct unwind_info *info, enum source source)
{
	return source == SOURCE_EH_FRAME ? &info->eh_frame : &info->debug_frame;
}

static void list_by_scanning(struct unwind_info *info, enum source source)
{
	struct cfi_function function;
	for (size_t offset = 0;;) {
		size_t entry = offset;
		enum cfi_entry found = cfi_read_entry(section_of(info, source), &offset, &function);
		if (found == CFI_FUNCTION)
			add_function(info, function.start, source, entry);
		info->is_corrupt |= found == CFI_CORRUPT;
		if (offset == entry)
			return;
	}
}

/* .eh_frame_hdr is what the target's own unwinder uses, so it is there even when the section headers are not. */
static bool list_from_header(struct unwind_info *info)
{
	const struct elf_segment *segment = elf_find_segment(info->file, PT_GNU_EH_FRAME);
	struct cfi_section *section = &info->eh_frame;
	struct reader header, bytes;
	uint8_t version, frame_encoding, count_encoding, table_encoding;
	uint64_t count, address, entry;
	if (!elf_segment_bytes(info->file, segment, &header) || !read_u8(&header, &version) || version != 1 ||
	    !read_u8(&header, &frame_encoding) || !read_u8(&header, &count_encoding) ||
	    !read_u8(&header, &table_encoding) ||
	    !cfi_read_pointer(&header, frame_encoding, segment->address, &address) ||
	    !elf_bytes_at(info->file, address, &bytes))
		return false;
	section->address = address;
	section->bytes = reader_of(bytes.at, reader_left(&bytes));
	if (!cfi_read_pointer(&header, count_encoding, segment->address, &count) || count > reader_left(&header) / 4)
		return false;
	VEC_RESERVE(&info->functions, info->functions.count + count);
	while (count-- && cfi_read_pointer(&header, table_encoding, segment->address, &address) &&
	       cfi_read_pointer(&header, table_encoding, segment->address, &entry))
		add_function(info, address, SOURCE_EH_FRAME, entry - section->address);
	return true;
}

static void list_from_section(struct unwind_info *info, const char *name, enum source source)
{
	const struct elf_section *header = elf_find_section(info->file, name);
	struct cfi_section *section = section_of(info, source);
	if (header && header->type != SHT_NOBITS) {
		section->address = header->address;
		info->is_corrupt |= !elf_section_bytes(info->file, header, &section->bytes);
	}
	if (section->bytes.start)
		list_by_scanning(info, source);
}

static bool list_from_go(struct unwind_info *info)
{
	struct go_function function;
	if (!go_frames_open(info->file, &info->go))
		return false;
	for (size_t i = 0; i < info->go.function_count; i++)
		if (go_read_function(&info->go, i, &function))
			add_function(info, function.start, SOURCE_GO, i);
	return true;
}

static int compare_functions(const void *left, const void *right)
{
	const struct function *a = left, *b = right;
	return a->offset != b->offset ? COMPARE(a->offset, b->offset) : COMPARE(a->source, b->source);
}

static void sort_functions(struct unwind_info *info)
{
	struct function *functions = info->functions.items;
	size_t kept = 1;
	while (kept < info->functions.count && functions[kept - 1].offset < functions[kept].offset)
		kept++;
	if (kept >= info->functions.count)
		return;
	VEC_SORT(&info->functions, compare_functions);
	kept = 1;
	for (size_t i = 1; i < info->functions.count; i++)
		if (functions[i].offset != functions[kept - 1].offset)
			functions[kept++] = functions[i];
	info->functions.count = kept;
}

struct unwind_info *unwind_info_open(struct elf_file *file)
{
	struct unwind_info *info = NEW(struct unwind_info);
	info->file = file;
	info->debug_frame.is_debug_frame = true;
	if (file->machine != HOST_MACHINE || !file->is_64_bit)
		return info;
	if (!list_from_header(info))
		list_from_section(info, ".eh_frame", SOURCE_EH_FRAME);
	/* Go's .debug_frame says less than its own table does, and is compressed. */
	if (!list_from_go(info))
		list_from_section(info, ".debug_frame", SOURCE_DEBUG_FRAME);
	sort_functions(info);
	return info;
}

void unwind_info_close(struct unwind_info *info)
{
	if (!info)
		return;
	TABLE_FOR (entry, &info->decoded) {
		vec_deinit(entry->pointer);
		free(entry->pointer);
	}
	table_deinit(&info->decoded);
	vec_deinit(&info->functions);
	free(info);
}

bool unwind_info_is_corrupt(const struct unwind_info *info)
{
	return info->is_corrupt;
}

size_t unwind_function_count(const struct unwind_info *info)
{
	return info->functions.count;
}

/* The rows of one function as they are made. Distances count from its start. */
struct row_writer {
	struct row_list *rows;
	uint32_t offset;
	uint32_t room; /* Up to the next function. */
};

static void add_row(struct row_writer *writer, uint64_t distance, struct unwind_rule rule)
{
	struct row_list *rows = writer->rows;
	if (distance < writer->room && !(rows->count && memcmp(&VEC_LAST(rows)->rule, &rule, sizeof(rule)) == 0))
		VEC_PUSH(rows, { writer->offset + distance, rule });
}

static bool read_cfi_function(struct unwind_info *info, const struct function *function, struct cfi_function *out)
{
	size_t entry = function->entry;
	uint64_t offset;
	enum cfi_entry found = cfi_read_entry(section_of(info, function->source), &entry, out);
	if (found == CFI_FUNCTION && elf_address_to_offset(info->file, out->start, &offset) &&
	    offset == function->offset)
		return true;
	info->is_corrupt |= found != CFI_OTHER;
	return false;
}

/*
 * On arm64, glibc's clone() is one frameless row, which the new thread would take for its own. Reading code is slow in
 * a large file, but there the thread's first instant counts for nothing.
 */
static void mark_new_thread(const struct unwind_info *info, struct row_writer *writer, uint64_t size)
{
	enum { LONGEST_WRAPPER = 128, LARGEST_FILE = 4 << 20, INSTRUCTION_SIZE = 4 };
	enum { SHARED_SIZE = 2 * INSTRUCTION_SIZE }; /* Both threads run a comparison and a branch. */
	struct reader code = info->file->bytes;
	if (UNWIND_RA == UNWIND_PC || writer->rows->count != 1 || size > LONGEST_WRAPPER ||
	    reader_left(&code) > LARGEST_FILE)
		return;
	struct unwind_rule rule = writer->rows->items[0].rule, marked = rule;
	marked.flags |= AFTER_CLONE;
	for (uint64_t at = INSTRUCTION_SIZE; at + SHARED_SIZE < size; at += INSTRUCTION_SIZE) {
		if (reader_seek(&code, writer->offset + at) && code_follows_clone(code)) {
			add_row(writer, at, marked);
			add_row(writer, at + SHARED_SIZE, rule);
			return;
		}
	}
}

static void mark_cgo_calls(const struct unwind_info *info, const struct go_function *go, struct row_writer *writer)
{
	struct reader code = info->file->bytes;
	uint64_t end = go->row_end - go->start, at = go->row_start - go->start;
	while (at < end && reader_seek(&code, writer->offset + at)) {
		size_t size = code_size_of_cgo_call(code);
		if (size && at + size <= end) {
			add_row(writer, at, go_cgo_rule(go));
			add_row(writer, at + size, go_rule(go));
		}
		at += size ? size : MAX(info->go.instruction_unit, 1);
	}
}

/* Each of these two returns the function's size. */
static uint64_t write_cfi_rows(struct unwind_info *info, const struct function *function, struct row_writer *writer)
{
	struct cfi_function cfi;
	if (!read_cfi_function(info, function, &cfi))
		return 0;
	while (cfi_next_row(&cfi)) {
		/* The bytes were pushed before the function's first instruction, whatever its first row says. */
		if (cfi_uncounted_bytes(&cfi) && writer->rows->count == 1 && !writer->rows->items[0].rule.flags)
			writer->rows->count = 0;
		struct unwind_rule rule = compact_rule(&cfi);
		/* A _start that begins with endbr64 says only after it that it has no caller. */
		if (cfi.start == info->file->entry && writer->rows->count == 1 && rule.kind == RULE_OUTERMOST)
			writer->rows->count = 0;
		add_row(writer, writer->rows->count ? cfi.row_start - cfi.start : 0, rule);
	}
	if (!cfi.is_corrupt)
		mark_new_thread(info, writer, cfi.end - cfi.start);
	if (cfi.is_corrupt)
		add_row(writer, cfi.row_start - cfi.start, (struct unwind_rule){ .kind = RULE_NONE });
	info->is_corrupt |= cfi.is_corrupt;
	return cfi.end - cfi.start;
}

static uint64_t write_go_rows(struct unwind_info *info, const struct function *function, struct row_writer *writer)
{
	struct go_function go;
	struct reader code = info->file->bytes;
	uint64_t size = 0;
	/* The table takes the signal trampoline for a function that was called. With no rows, it is known on sight. */
	if (!go_read_function(&info->go, function->entry, &go) ||
	    (reader_seek(&code, function->offset) && code_returns_from_signal(code)))
		return 0;
	while (go_next_row(&info->go, &go)) {
		add_row(writer, go.row_start - go.start, go_rule(&go));
		if (go.is_cgo_gate)
			mark_cgo_calls(info, &go, writer);
		size = go.row_end - go.start;
	}
	return size;
}

void unwind_function_rows(struct unwind_info *info, size_t index, struct row_list *rows)
{
	const struct function *function = &info->functions.items[index];
	uint32_t next = index + 1 < info->functions.count ? function[1].offset : UINT32_MAX;
	struct row_writer writer = { rows, function->offset, next - function->offset };
	rows->count = 0;
	uint64_t size = (function->source == SOURCE_GO ? write_go_rows : write_cfi_rows)(info, function, &writer);
	VEC_PUSH(rows, { .offset = function->offset + MIN(size, writer.room) });
}

/* The number of items that start at or before `offset`. Each item begins with its own offset. */
static size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t offset)
{
	size_t low = 0;
	while (low < count) {
		size_t middle = low + (count - low) / 2;
		if (*(const uint32_t *)((const char *)items + middle * item_size) <= offset)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

static const struct function *function_before(const struct unwind_info *info, uint64_t offset)
{
	size_t count = count_up_to(info->functions.items, info->functions.count, sizeof(struct function), offset);
	return count ? &info->functions.items[count - 1] : NULL;
}

static const struct unwind_row *row_before(struct unwind_info *info, uint64_t offset)
{
	const struct function *function = function_before(info, offset);
	if (!function)
		return NULL;
	size_t index = function - info->functions.items;
	struct table_entry *entry = table_insert(&info->decoded, &index, sizeof(index), NULL);
	if (!entry->pointer) {
		entry->pointer = NEW(struct row_list);
		unwind_function_rows(info, index, entry->pointer);
	}
	const struct row_list *rows = entry->pointer;
	size_t count = count_up_to(rows->items, rows->count, sizeof(struct unwind_row), offset);
	return count ? &rows->items[count - 1] : NULL;
}

struct unwind_rule unwind_rule_at(struct unwind_info *info, uint64_t offset)
{
	const struct unwind_row *row = row_before(info, offset);
	return row ? row->rule : (struct unwind_rule){ .kind = RULE_UNKNOWN };
}

uint64_t unwind_gap_start(struct unwind_info *info, uint64_t offset)
{
	const struct unwind_row *row = row_before(info, offset);
	return row ? row->offset : 0;
}

bool unwind_cfi_at(struct unwind_info *info, uint64_t offset, struct cfi_function *out)
{
	const struct function *function = function_before(info, offset);
	if (!function || function->source == SOURCE_GO || !read_cfi_function(info, function, out))
		return false;
	while (cfi_next_row(out))
		if (offset - function->offset < out->row_end - out->start)
			return true;
	return false;
}
