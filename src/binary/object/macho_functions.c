/*
 * The functions of a Mach-O slice. Three tables speak of them, each by address: the function starts, which stripping
 * leaves; the symbols; and __unwind_info (Apple's <mach-o/compact_unwind_encoding.h>). In the last, one row covers all
 * the neighbours that unwind alike, so it cannot be used to count them.
 */
#include "binary/object/macho.h"

enum { SYMBOL_DEBUG_MASK = 0xe0, SYMBOL_TYPE_MASK = 0x0e, SYMBOL_IN_SECTION = 0x0e, SYMBOL_OBJECT_FILE = 0x66 };
enum { PAGE_REGULAR = 2, PAGE_COMPRESSED = 3 };

struct symbol {
	uint32_t name;
	uint8_t type, section;
	uint16_t description;
	uint64_t address;
};

struct unwind_header {
	uint32_t version, encodings, encoding_count, personalities, personality_count, index, index_count;
};

struct index_row {
	uint32_t function, page, exception_tables;
};

struct page_header {
	uint32_t kind;
	uint16_t rows, row_count, encodings, encoding_count; /* The last two only in a compressed page. */
};

struct unwind_row {
	uint32_t function; /* From the slice's base. */
	uint32_t encoding;
};

struct unwind_rows VEC_OF(struct unwind_row);

static bool word_at(struct reader bytes, uint64_t offset, uint64_t index, uint32_t *out)
{
	return reader_seek(&bytes, offset + index * sizeof(*out)) && read_u32(&bytes, out);
}

static bool read_row(struct reader table, const struct unwind_header *header, const struct index_row *index,
		     const struct page_header *page, uint64_t number, struct unwind_row *out)
{
	uint64_t rows = (uint64_t)index->page + page->rows;
	if (page->kind == PAGE_REGULAR)
		return word_at(table, rows, 2 * number, &out->function) &&
		       word_at(table, rows, 2 * number + 1, &out->encoding);
	uint32_t packed;
	if (page->kind != PAGE_COMPRESSED || !word_at(table, rows, number, &packed))
		return false;
	out->function = index->function + (packed & 0xffffff);
	uint32_t choice = packed >> 24;
	if (choice < header->encoding_count)
		return word_at(table, header->encodings, choice, &out->encoding);
	return word_at(table, (uint64_t)index->page + page->encodings, choice - header->encoding_count, &out->encoding);
}

static void read_unwind_rows(struct reader table, struct unwind_rows *out)
{
	struct reader indexes = table;
	struct unwind_header header;
	struct index_row index;
	if (!read_bytes(&indexes, sizeof(header), &header) || !reader_seek(&indexes, header.index))
		return;
	/* Pages that overlap could otherwise make a small table stand for a huge one. */
	size_t most_rows = reader_left(&table) / sizeof(uint32_t);
	for (uint32_t i = 0; i < header.index_count && read_bytes(&indexes, sizeof(index), &index); i++) {
		struct reader at = table;
		struct page_header page;
		struct unwind_row row = { index.function };
		if (!index.page || !reader_seek(&at, index.page) || !read_bytes(&at, sizeof(page), &page)) {
			VEC_PUSH(out, row); /* The last index marks the end of the code. */
			return;
		}
		for (unsigned j = 0; j < page.row_count; j++) {
			if (out->count >= most_rows || !read_row(table, &header, &index, &page, j, &row))
				return;
			VEC_PUSH(out, row);
		}
	}
}

static enum macho_frame frame_of(uint32_t cpu, uint32_t encoding)
{
	static const enum macho_frame x86_64[16] = {
		[1] = MACHO_FRAME_POINTER, MACHO_FRAME_STACK, MACHO_FRAME_STACK, MACHO_FRAME_DWARF
	};
	static const enum macho_frame arm64[16] = { [2] = MACHO_FRAME_NONE, MACHO_FRAME_DWARF, MACHO_FRAME_POINTER };
	enum { X86_SIZE_IS_IMMEDIATE = 2 };
	unsigned mode = encoding >> 24 & 0xf;
	if (cpu == MACHO_ARM64)
		return arm64[mode];
	bool holds_only_return_address = mode == X86_SIZE_IS_IMMEDIATE && (encoding >> 16 & 0xff) <= 1;
	return holds_only_return_address ? MACHO_FRAME_NONE : x86_64[mode];
}

static int compare_functions(const void *left, const void *right)
{
	const struct macho_function *a = left, *b = right;
	return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(b->is_named, a->is_named);
}

static void list_starts(const struct macho_slice *slice, struct macho_functions *out)
{
	struct reader starts = slice->function_starts, symbols = slice->symbols;
	uint64_t address = slice->base, step;
	while (read_uleb128(&starts, &step) && step)
		VEC_PUSH(out, { .address = address += step });
	struct symbol symbol;
	while (read_bytes(&symbols, sizeof(symbol), &symbol)) {
		if (!(symbol.type & SYMBOL_DEBUG_MASK) && (symbol.type & SYMBOL_TYPE_MASK) == SYMBOL_IN_SECTION)
			VEC_PUSH(out, { .address = symbol.address, .is_named = true });
	}
	VEC_SORT(out, compare_functions);
}

void macho_list_functions(const struct macho_slice *slice, struct macho_functions *out)
{
	const struct macho_section *text = macho_find_section(slice, "__text");
	const struct macho_section *unwind = macho_find_section(slice, "__unwind_info");
	if (!text)
		return;
	AUTO_VEC struct macho_functions starts = { 0 };
	AUTO_VEC struct unwind_rows rows = { 0 };
	list_starts(slice, &starts);
	if (unwind)
		read_unwind_rows(unwind->bytes, &rows);

	size_t next_row = 0;
	uint32_t encoding = 0;
	VEC_FOR (function, &starts) {
		function->code = text->bytes;
		if (!reader_seek(&function->code, function->address - text->address) || !reader_left(&function->code) ||
		    (out->count && VEC_LAST(out)->address == function->address))
			continue;
		while (next_row < rows.count && rows.items[next_row].function <= function->address - slice->base)
			encoding = rows.items[next_row++].encoding;
		function->frame = frame_of(slice->cpu, encoding);
		if (out->count && VEC_LAST(out)->code.at < function->code.at)
			VEC_LAST(out)->code.end = function->code.at;
		VEC_PUSH(out, *function);
	}
}

bool macho_has_debug_map(const struct macho_slice *slice)
{
	struct symbol symbol;
	for (struct reader symbols = slice->symbols; read_bytes(&symbols, sizeof(symbol), &symbol);) {
		if (symbol.type == SYMBOL_OBJECT_FILE)
			return true;
	}
	return false;
}
