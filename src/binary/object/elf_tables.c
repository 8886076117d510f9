/* The lists inside an ELF file: dynamic entries, notes, symbols and relocations. */
#include "binary/object/elf.h"

#include "base/text.h"

static const uint32_t symbol_tables[] = { SHT_SYMTAB, SHT_DYNSYM };

static bool read_word(const struct elf_file *file, struct reader *reader, uint64_t *out)
{
	*out = 0;
	return read_bytes(reader, file->is_64_bit ? sizeof(uint64_t) : sizeof(uint32_t), out);
}

static bool string_at(struct reader strings, uint64_t offset, const char **out)
{
	return reader_seek(&strings, offset) && read_string(&strings, out);
}

static bool next_dynamic_value(const struct elf_file *file, struct reader *entries, int64_t wanted, uint64_t *out)
{
	uint64_t tag;
	while (read_word(file, entries, &tag) && tag != DT_NULL && read_word(file, entries, out)) {
		if (tag == (uint64_t)wanted)
			return true;
	}
	return false;
}

bool elf_dynamic_value(const struct elf_file *file, int64_t tag, uint64_t *out)
{
	struct reader entries;
	return elf_segment_bytes(file, elf_find_segment(file, PT_DYNAMIC), &entries) &&
	       next_dynamic_value(file, &entries, tag, out);
}

static bool dynamic_table(const struct elf_file *file, int64_t tag, struct reader *out)
{
	uint64_t address;
	return elf_dynamic_value(file, tag, &address) && elf_bytes_at(file, address, out);
}

void elf_dynamic_strings(const struct elf_file *file, int64_t tag, struct string_list *out)
{
	struct reader entries;
	struct reader strings;
	if (!elf_segment_bytes(file, elf_find_segment(file, PT_DYNAMIC), &entries) ||
	    !dynamic_table(file, DT_STRTAB, &strings))
		return;
	uint64_t offset;
	const char *text = NULL;
	while (next_dynamic_value(file, &entries, tag, &offset) && string_at(strings, offset, &text))
		VEC_PUSH(out, text);
}

/* Sections come first, since some notes (USDT's) are in no segment. Segments serve a file that has lost them. */
static bool next_note_part(struct elf_notes *notes)
{
	const struct elf_file *file = notes->file;
	while (notes->next_part < file->sections.count) {
		const struct elf_section *section = &file->sections.items[notes->next_part++];
		notes->alignment = section->alignment == 8 ? 8 : 4;
		if (section->type == SHT_NOTE && elf_section_raw_bytes(file, section, &notes->rest))
			return true;
	}
	while (file->sections.count == 0 && notes->next_part < file->segments.count) {
		const struct elf_segment *segment = &file->segments.items[notes->next_part++];
		notes->alignment = segment->alignment == 8 ? 8 : 4;
		if (segment->type == PT_NOTE && elf_segment_bytes(file, segment, &notes->rest))
			return true;
	}
	return false;
}

static bool read_note_field(struct elf_notes *notes, uint32_t size, struct reader *out)
{
	if (!read_slice(&notes->rest, size, out))
		return false;
	if (!reader_seek(&notes->rest, align_up(reader_offset(&notes->rest), notes->alignment)))
		notes->rest.at = notes->rest.end;
	return true;
}

bool elf_next_note(struct elf_notes *notes, struct elf_note *out)
{
	do {
		Elf64_Nhdr header;
		struct reader owner;
		if (reader_left(&notes->rest) > 0 && read_bytes(&notes->rest, sizeof(header), &header) &&
		    read_note_field(notes, header.n_namesz, &owner) &&
		    read_note_field(notes, header.n_descsz, &out->data)) {
			out->type = header.n_type;
			if (!read_string(&owner, &out->owner))
				out->owner = "";
			return true;
		}
	} while (next_note_part(notes));
	notes->rest = (struct reader){ 0 };
	return false;
}

static size_t symbol_size(const struct elf_file *file)
{
	return file->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

/* The format does not record the number of dynamic symbols, but the hash table's last chain ends at the last one. */
static uint64_t count_by_gnu_hash(const struct elf_file *file, struct reader hash)
{
	struct {
		uint32_t buckets, first_symbol, bloom_words, bloom_shift;
	} header;
	if (!read_bytes(&hash, sizeof(header), &header) ||
	    !reader_skip(&hash, (uint64_t)header.bloom_words * (file->is_64_bit ? 8 : 4)))
		return 0;
	uint64_t last = 0;
	uint32_t word = 0;
	for (uint32_t i = 0; i < header.buckets && read_u32(&hash, &word); i++)
		last = MAX(last, word);
	if (last < header.first_symbol || !reader_skip(&hash, (last - header.first_symbol) * sizeof(word)))
		return header.first_symbol;
	while (read_u32(&hash, &word) && !(word & 1))
		last++;
	return last + 1;
}

/* Finds the dynamic symbols as the loader does, for a file with no section headers. */
static bool loader_symbol_table(const struct elf_file *file, struct reader *entries, struct reader *names)
{
	struct reader hash;
	struct reader rest;
	uint64_t count = 0;
	uint32_t chains = 0;
	if (dynamic_table(file, DT_HASH, &hash) && reader_skip(&hash, sizeof(uint32_t)) && read_u32(&hash, &chains))
		count = chains;
	else if (dynamic_table(file, DT_GNU_HASH, &hash))
		count = count_by_gnu_hash(file, hash);
	return dynamic_table(file, DT_SYMTAB, &rest) && read_slice(&rest, count * symbol_size(file), entries) &&
	       dynamic_table(file, DT_STRTAB, names);
}

static bool symbol_table(const struct elf_file *file, uint32_t type, struct reader *entries, struct reader *names)
{
	VEC_FOR (section, &file->sections) {
		if (section->type == type && section->link < file->sections.count) {
			return elf_section_raw_bytes(file, &file->sections.items[section->link], names) &&
			       elf_section_raw_bytes(file, section, entries);
		}
	}
	return type == SHT_DYNSYM && file->sections.count == 0 && loader_symbol_table(file, entries, names);
}

static bool read_symbol(const struct elf_file *file, struct reader *entries, Elf64_Sym *out)
{
	if (reader_left(entries) == 0)
		return false;
	if (file->is_64_bit)
		return read_bytes(entries, sizeof(*out), out);
	Elf32_Sym raw;
	if (!read_bytes(entries, sizeof(raw), &raw))
		return false;
	*out = (Elf64_Sym){ raw.st_name, raw.st_info, raw.st_other, raw.st_shndx, raw.st_value, raw.st_size };
	return true;
}

/* A large table is listed without touching its names: that a string table ends in a NUL is enough to check. */
static bool convert_symbol(const Elf64_Sym *raw, const struct reader *names, struct elf_symbol *out)
{
	*out = (struct elf_symbol){
		.address = raw->st_value,
		.size = raw->st_size,
		.type = ELF64_ST_TYPE(raw->st_info),
		.binding = ELF64_ST_BIND(raw->st_info),
		.section = raw->st_shndx,
	};
	if (raw->st_name == 0 || raw->st_name >= reader_left(names))
		return false;
	out->name = (const char *)names->at + raw->st_name;
	return names->end[-1] == '\0' || string_at(*names, raw->st_name, &out->name);
}

bool elf_next_symbol(struct elf_symbols *symbols, struct elf_symbol *out)
{
	for (;;) {
		Elf64_Sym raw;
		while (read_symbol(symbols->file, &symbols->entries, &raw)) {
			if (raw.st_shndx != SHN_UNDEF && convert_symbol(&raw, &symbols->names, out))
				return true;
		}
		if (symbols->next_table == ARRAY_LEN(symbol_tables))
			return false;
		if (!symbol_table(symbols->file, symbol_tables[symbols->next_table++], &symbols->entries,
				  &symbols->names))
			symbols->entries = (struct reader){ 0 };
	}
}

bool elf_next_function(struct elf_symbols *symbols, struct elf_symbol *out)
{
	while (elf_next_symbol(symbols, out)) {
		if (out->type == STT_FUNC || out->type == STT_GNU_IFUNC)
			return true;
	}
	return false;
}

bool elf_find_symbol(const struct elf_file *file, const char *name, struct elf_symbol *out)
{
	struct elf_symbols symbols = { .file = file };
	size_t length = strlen(name);
	while (elf_next_symbol(&symbols, out)) {
		if (text_starts_with(out->name, name) && strchr("@", out->name[length]))
			return true;
	}
	return false;
}

static struct elf_symbols exports_of(const struct elf_file *file)
{
	struct elf_symbols symbols = { .file = file, .next_table = ARRAY_LEN(symbol_tables) };
	if (!loader_symbol_table(file, &symbols.entries, &symbols.names))
		symbols.entries = (struct reader){ 0 };
	return symbols;
}

bool elf_exports_address(const struct elf_file *file, uint64_t address)
{
	struct elf_symbol symbol;
	for (struct elf_symbols symbols = exports_of(file); elf_next_function(&symbols, &symbol);) {
		if (symbol.address == address)
			return true;
	}
	return false;
}

bool elf_dynamic_symbol(const struct elf_file *file, uint64_t index, struct elf_symbol *out)
{
	struct reader entries;
	struct reader names;
	Elf64_Sym raw;
	return index <= UINT32_MAX && symbol_table(file, SHT_DYNSYM, &entries, &names) &&
	       reader_seek(&entries, index * symbol_size(file)) && read_symbol(file, &entries, &raw) &&
	       convert_symbol(&raw, &names, out);
}

bool elf_find_relocation(const struct elf_file *file, uint64_t address, Elf64_Rela *out)
{
	/* Backwards, since the short .rela.plt follows the long .rela.dyn. */
	for (size_t i = file->sections.count; file->is_64_bit && i-- > 0;) {
		const struct elf_section *section = &file->sections.items[i];
		struct reader entries;
		if (section->type != SHT_RELA || !(section->flags & SHF_ALLOC) ||
		    !elf_section_raw_bytes(file, section, &entries))
			continue;
		while (read_bytes(&entries, sizeof(*out), out)) {
			if (out->r_offset == address)
				return true;
		}
	}
	return false;
}
