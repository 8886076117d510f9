/*
 * The table counts from the start of Go's code, which need not be that of any section: with cgo, C comes first. The
 * runtime takes it from runtime.moduledata, and so does dowse. No symbol need lead there, but that structure begins
 * with the table's address, and repeats enough of the table to be told from a chance pointer.
 */
#include "binary/symbol/go_table.h"

/* Words of runtime.moduledata. */
enum { MODULE_NAMES = 1, MODULE_LOWEST_PC = 20, MODULE_HIGHEST_PC = 21, MODULE_TEXT = 22 };

static bool read_header(struct reader bytes, struct go_header *out)
{
	size_t size = reader_left(&bytes);
	return read_bytes(&bytes, sizeof(*out), out) && (out->magic == GO_1_18_MAGIC || out->magic == GO_1_20_MAGIC) &&
	       out->padding == 0 && out->pointer_size == sizeof(uint64_t) && out->names_offset >= sizeof(*out) &&
	       out->names_offset < out->functions_offset && out->functions_offset < size;
}

/* As it will be once the file is relocated, or 0. */
static uint64_t module_word(const struct elf_file *file, uint64_t module, unsigned index)
{
	uint64_t address = module + index * sizeof(uint64_t), word = 0;
	Elf64_Rela relocation;
	struct elf_symbol symbol;
	if (elf_find_relocation(file, address, &relocation))
		return relocation.r_addend +
		       (elf_dynamic_symbol(file, ELF64_R_SYM(relocation.r_info), &symbol) ? symbol.address : 0);
	struct reader bytes;
	return elf_bytes_at(file, address, &bytes) && read_u64(&bytes, &word) ? word : 0;
}

static bool read_start(const struct go_table *table, uint64_t index, uint32_t *out)
{
	struct reader bytes = table->bytes;
	return index <= UINT32_MAX && reader_seek(&bytes, table->header.functions_offset + index * sizeof(uint64_t)) &&
	       read_u32(&bytes, out);
}

/* The runtime makes the same checks as it starts. The last also fails if a linker has spread the code out. */
static bool take_text(const struct elf_file *file, uint64_t module, uint64_t table_address, struct go_table *table)
{
	uint32_t first, last;
	if (module_word(file, module, MODULE_NAMES) != table_address + table->header.names_offset ||
	    !read_start(table, 0, &first) || !read_start(table, table->header.function_count, &last))
		return false;
	table->text = module_word(file, module, MODULE_TEXT);
	return module_word(file, module, MODULE_LOWEST_PC) == table->text + first &&
	       module_word(file, module, MODULE_HIGHEST_PC) == table->text + last;
}

static bool find_text(const struct elf_file *file, uint64_t table_address, struct go_table *table)
{
	enum { CANDIDATES_MAX = 16 };
	unsigned tried = 0;
	struct reader bytes;
	VEC_FOR (segment, &file->segments) {
		if (segment->type != PT_LOAD || !(segment->flags & PF_W) || !elf_segment_bytes(file, segment, &bytes) ||
		    !reader_skip(&bytes, -segment->address % sizeof(uint64_t)))
			continue;
		for (uint64_t word; read_u64(&bytes, &word);) {
			if (word == table_address && tried++ < CANDIDATES_MAX &&
			    take_text(file, segment->address + reader_offset(&bytes) - sizeof(word), word, table))
				return true;
		}
	}
	/* Some linkers leave a pointer empty, for the loader to fill in. */
	VEC_FOR (section, &file->sections) {
		if (section->type != SHT_RELA || !elf_section_raw_bytes(file, section, &bytes))
			continue;
		for (Elf64_Rela entry; read_bytes(&bytes, sizeof(entry), &entry);) {
			if ((uint64_t)entry.r_addend == table_address && tried++ < CANDIDATES_MAX &&
			    take_text(file, entry.r_offset, table_address, table))
				return true;
		}
	}
	return false;
}

bool go_table_find(const struct elf_file *file, struct go_table *out)
{
	const struct elf_section *section = elf_find_section(file, ".gopclntab");
	if (!section)
		section = elf_find_section(file, ".data.rel.ro.gopclntab");
	/* The system's linker, which cgo uses, merges the table into a larger section. */
	if (!section && elf_find_section(file, ".go.buildinfo"))
		section = elf_find_section(file, ".data.rel.ro");
	struct reader bytes;
	if (!section || !elf_section_raw_bytes(file, section, &bytes))
		return false;
	while (!read_header(bytes, &out->header)) {
		if (!reader_skip(&bytes, sizeof(uint64_t)))
			return false;
	}
	out->bytes = reader_of(bytes.at, reader_left(&bytes));
	uint64_t address;
	return elf_offset_to_address(file, section->offset + reader_offset(&bytes), &address) &&
	       find_text(file, address, out);
}

static bool read_name(const struct go_table *table, uint32_t record, const char **out)
{
	const struct go_header *header = &table->header;
	struct reader bytes = table->bytes;
	uint32_t name = 0;
	/* runtime._func starts with the function's address, and then its name. */
	return reader_seek(&bytes, header->functions_offset + record + sizeof(uint32_t)) && read_u32(&bytes, &name) &&
	       reader_seek(&bytes, header->names_offset + name) && read_string(&bytes, out);
}

void go_table_add_functions(const struct go_table *table, struct function_list *out)
{
	struct reader index = table->bytes;
	uint32_t start = 0;
	if (!reader_seek(&index, table->header.functions_offset) || !read_u32(&index, &start))
		return;
	/* The index alternates addresses and records, and ends with the address after the last function. */
	uint32_t record = 0;
	uint32_t end = 0;
	for (uint64_t i = 0; i < table->header.function_count && read_u32(&index, &record) && read_u32(&index, &end);
	     i++) {
		struct function_symbol function = { NULL, table->text + start, end - start, STB_GLOBAL };
		if (end > start && read_name(table, record, &function.name))
			VEC_PUSH(out, function);
		start = end;
	}
}
