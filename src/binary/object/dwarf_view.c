#include "binary/object/dwarf_view.h"

#include "base/text.h"

enum { NAME_SIZE = 24, FIRST_DEBUG_INDEX = 2, HEADER_COUNT = FIRST_DEBUG_INDEX + DEBUG_SECTION_COUNT };

static const char section_names[DEBUG_SECTION_COUNT][NAME_SIZE] = {
	[DEBUG_INFO] = ".debug_info",	      [DEBUG_ABBREV] = ".debug_abbrev",
	[DEBUG_STR] = ".debug_str",	      [DEBUG_STR_OFFSETS] = ".debug_str_offsets",
	[DEBUG_LINE] = ".debug_line",	      [DEBUG_LINE_STR] = ".debug_line_str",
	[DEBUG_ADDR] = ".debug_addr",	      [DEBUG_RANGES] = ".debug_ranges",
	[DEBUG_RNGLISTS] = ".debug_rnglists", [DEBUG_TYPES] = ".debug_types",
	[DEBUG_LOC] = ".debug_loc",	      [DEBUG_LOCLISTS] = ".debug_loclists",
};

/* An ELF file whose debug sections are empty, until libelf is handed their contents. */
struct view_headers {
	Elf64_Ehdr file;
	Elf64_Shdr sections[HEADER_COUNT];
	char names[sizeof(section_names)];
};

bool is_debug_section(const struct elf_section *section, enum debug_section which, const char *suffix)
{
	const char *wanted = section_names[which] + 1;
	if (section->name[0] != '.' || section->type == SHT_NOBITS)
		return false;
	const char *name = section->name + 1 + (section->name[1] == 'z');
	return text_starts_with(name, wanted) && text_equal(name + strlen(wanted), suffix);
}

bool dwarf_view_take(struct dwarf_view *view, struct elf_file *file, enum debug_section which, const char *suffix)
{
	VEC_FOR (section, &file->sections) {
		if (is_debug_section(section, which, suffix))
			return elf_section_bytes(file, section, &view->sections[which]);
	}
	view->sections[which] = reader_of("", 0);
	return true;
}

static struct view_headers *headers_new(void)
{
	struct view_headers *headers = NEW(struct view_headers);
	headers->file = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_version = EV_CURRENT,
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shoff = offsetof(struct view_headers, sections),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = HEADER_COUNT,
		.e_shstrndx = 1,
	};
	headers->sections[1] = (Elf64_Shdr){ .sh_name = NAME_SIZE - 1,
					     .sh_type = SHT_STRTAB,
					     .sh_offset = offsetof(struct view_headers, names),
					     .sh_size = sizeof(headers->names) };
	memcpy(headers->names, section_names, sizeof(section_names));
	for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++)
		headers->sections[FIRST_DEBUG_INDEX + i] =
			(Elf64_Shdr){ .sh_name = i * NAME_SIZE, .sh_type = SHT_PROGBITS };
	return headers;
}

static bool fill(Elf_Data *data, struct reader bytes)
{
	if (!data)
		return false;
	data->d_buf = (void *)bytes.at;
	data->d_size = reader_left(&bytes);
	return true;
}

bool dwarf_view_open(struct dwarf_view *view)
{
	view->headers = headers_new();
	view->handle = elf_memory((char *)view->headers, sizeof(*view->headers));
	for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++) {
		/* Which of the two libdw takes depends on its version. */
		Elf_Scn *section = elf_getscn(view->handle, FIRST_DEBUG_INDEX + i);
		if (!fill(elf_getdata(section, NULL), view->sections[i]) ||
		    !fill(elf_rawdata(section, NULL), view->sections[i]))
			return false;
	}
	view->dwarf = dwarf_begin_elf(view->handle, DWARF_C_READ, NULL);
	return view->dwarf;
}

static enum dwarf_detail detail_of(enum debug_section which)
{
	if (which == DEBUG_LOC || which == DEBUG_LOCLISTS)
		return DWARF_LOCATIONS;
	return which == DEBUG_LINE ? DWARF_LINES : DWARF_NAMES;
}

struct error *dwarf_view_open_file(struct dwarf_view *view, struct elf_file *file, enum dwarf_detail detail)
{
	for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++) {
		if (detail_of(i) > detail)
			view->sections[i] = reader_of("", 0);
		else if (!dwarf_view_take(view, file, i, ""))
			return error_new("cannot read the DWARF of %s: its %s is corrupt, or compressed with neither "
					 "zlib nor zstd",
					 file->path, section_names[i]);
	}
	return dwarf_view_open(view) ? NULL
				     : error_new("cannot read the DWARF of %s: %s", file->path, dwarf_errmsg(-1));
}

void dwarf_view_deinit(struct dwarf_view *view)
{
	dwarf_end(view->dwarf);
	elf_end(view->handle);
	free(view->headers);
	*view = (struct dwarf_view){ 0 };
}
