/*
 * The library has two segments, with addresses equal to file offsets: the headers, the code and its unwind rules; then,
 * on a page of its own, the semaphores and the dynamic section. It exports nothing, so it cannot disturb symbol lookup.
 *
 * Sections refer to each other in both directions, so the file is produced twice: once with nowhere to write, which
 * finds the place of each section, and once for real.
 */
#include "image.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CFA_DEF_CFA = 0x0c, CFA_OFFSET = 0x80, EH_UDATA4 = 0x03, EH_SDATA4 = 0x0b };
enum { EH_PCREL = 0x10, EH_DATAREL = 0x30, NT_STAPSDT = 3, PROBE_SITE = 4 };

#if defined(__x86_64__)
#define MACHINE EM_X86_64
#define ARGUMENT_FORMAT "%d@%zu(%%rdi)"
#define RETURN_ADDRESS_COLUMN 16
/* endbr64; the two nops of <dowse/probe.h>; ret */
static const uint8_t stub_code[IMAGE_STUB_SIZE] = { 0xf3, 0x0f, 0x1e, 0xfa, 0x90, 0x66, 0x2e, 0x0f,
						    0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00, 0xc3 };
static const uint8_t leaf_rules[] = { CFA_DEF_CFA, 7, 8, CFA_OFFSET | RETURN_ADDRESS_COLUMN, 1 };
#elif defined(__aarch64__)
#define MACHINE EM_AARCH64
#define ARGUMENT_FORMAT "%d@[x0, %zu]"
#define RETURN_ADDRESS_COLUMN 30
/* bti c; nop; ret */
static const uint32_t stub_code[IMAGE_STUB_SIZE / 4] = { 0xd503245f, 0xd503201f, 0xd65f03c0 };
static const uint8_t leaf_rules[] = { CFA_DEF_CFA, 31, 0 };
#else
#error "libdowse-probe supports x86-64 and arm64"
#endif

enum section {
	NONE,
	BUILD_ID,
	HASH,
	DYNSYM,
	DYNSTR,
	TEXT,
	BASE,
	EH_FRAME_HDR,
	EH_FRAME,
	PROBES,
	DYNAMIC,
	NOTES,
	SYMTAB,
	STRTAB,
	SHSTRTAB,
	SECTION_COUNT
};

enum { SEGMENT_COUNT = 6 };

typedef __uint128_t build_id;

struct image {
	const char *provider;
	const struct image_probe *probes;
	size_t page_size;

	char *bytes; /* NULL while measuring. */
	size_t size;
	Elf64_Shdr sections[SECTION_COUNT];
	size_t section_table;
	size_t fde;
};

static void put(struct image *image, const void *data, size_t size)
{
	if (image->bytes)
		memcpy(image->bytes + image->size, data, size);
	image->size += size;
}

static void put_u32(struct image *image, uint32_t value)
{
	put(image, &value, sizeof(value));
}

static void put_string(struct image *image, const char *text)
{
	put(image, text, strlen(text) + 1);
}

static void align(struct image *image, size_t alignment)
{
	image->size = (image->size + alignment - 1) / alignment * alignment;
}

static size_t start_of(const struct image *image, enum section section)
{
	return image->sections[section].sh_offset;
}

static size_t end_of(const struct image *image, enum section section)
{
	return start_of(image, section) + image->sections[section].sh_size;
}

/* perf reads the probes only of a file that has a build id. It is filled in last. */
static void put_build_id(struct image *image)
{
	const Elf64_Nhdr header = { .n_namesz = sizeof("GNU"),
				    .n_descsz = sizeof(build_id),
				    .n_type = NT_GNU_BUILD_ID };
	put(image, &header, sizeof(header));
	put_string(image, "GNU");
	image->size += sizeof(build_id);
}

/* The FNV-1a hash of the file. */
static void fill_build_id(struct image *image)
{
	const build_id prime = (build_id)1 << 88 | 0x13b;
	build_id hash = (build_id)0x6c62272e07bb0142 << 64 | 0x62b821756295c58d;
	for (size_t i = 0; i < image->size; i++)
		hash = (hash ^ (uint8_t)image->bytes[i]) * prime;
	memcpy(image->bytes + end_of(image, BUILD_ID) - sizeof(hash), &hash, sizeof(hash));
}

static void put_hash(struct image *image)
{
	const uint32_t one_empty_bucket[] = { 1, 1, STN_UNDEF, STN_UNDEF };
	put(image, one_empty_bucket, sizeof(one_empty_bucket));
}

static void put_null_symbol(struct image *image)
{
	image->size += sizeof(Elf64_Sym);
}

static void put_zero_byte(struct image *image)
{
	image->size++;
}

static void put_stubs(struct image *image)
{
	for (const struct image_probe *probe = image->probes; probe; probe = probe->next)
		put(image, stub_code, sizeof(stub_code));
}

static void put_unwind_index(struct image *image)
{
	const size_t start = image->size;
	const uint8_t version_and_encodings[] = { 1, EH_PCREL | EH_SDATA4, EH_UDATA4, EH_DATAREL | EH_SDATA4 };
	put(image, version_and_encodings, sizeof(version_and_encodings));
	put_u32(image, start_of(image, EH_FRAME) - image->size);
	put_u32(image, 1);
	put_u32(image, start_of(image, TEXT) - start);
	put_u32(image, image->fde - start);
}

/* No stub touches the stack, so one rule covers them all, and a stack taken at a probe reaches its caller. */
static void put_unwind_rules(struct image *image)
{
	enum { ENTRY_SIZE = 24, MINUS_EIGHT = 0x78 };
	const size_t cie = image->size;
	const uint8_t header[] = { 1, 'z', 'R', 0, 1, MINUS_EIGHT, RETURN_ADDRESS_COLUMN, 1, EH_PCREL | EH_SDATA4 };
	put_u32(image, ENTRY_SIZE - sizeof(uint32_t));
	put_u32(image, 0);
	put(image, header, sizeof(header));
	put(image, leaf_rules, sizeof(leaf_rules));

	image->size = image->fde = cie + ENTRY_SIZE;
	put_u32(image, ENTRY_SIZE - sizeof(uint32_t));
	put_u32(image, image->size - cie);
	put_u32(image, start_of(image, TEXT) - image->size);
	put_u32(image, image->sections[TEXT].sh_size);

	image->size = image->fde + ENTRY_SIZE;
	put_u32(image, 0);
}

static void put_semaphores(struct image *image)
{
	for (const struct image_probe *probe = image->probes; probe; probe = probe->next)
		image->size += sizeof(uint16_t);
}

static void put_dynamic(struct image *image)
{
	const Elf64_Dyn entries[] = {
		{ DT_HASH, { start_of(image, HASH) } },	    { DT_SYMTAB, { start_of(image, DYNSYM) } },
		{ DT_STRTAB, { start_of(image, DYNSTR) } }, { DT_STRSZ, { image->sections[DYNSTR].sh_size } },
		{ DT_SYMENT, { sizeof(Elf64_Sym) } },	    { DT_NULL, { 0 } },
	};
	put(image, entries, sizeof(entries));
}

static void put_note(struct image *image, const struct image_probe *probe, size_t index)
{
	char arguments[DOWSE_PROBE_MAX_ARGUMENTS * sizeof(" -8@[x0, 88]")] = "";
	for (size_t i = 0, used = 0; i < probe->argument_count; i++)
		used += snprintf(arguments + used, sizeof(arguments) - used, "%s" ARGUMENT_FORMAT, i ? " " : "",
				 probe->types[i], i * sizeof(uint64_t));

	const uint64_t addresses[] = {
		start_of(image, TEXT) + index * IMAGE_STUB_SIZE + PROBE_SITE,
		start_of(image, BASE),
		start_of(image, PROBES) + index * sizeof(uint16_t),
	};
	const Elf64_Nhdr header = {
		.n_namesz = sizeof("stapsdt"),
		.n_descsz = sizeof(addresses) + strlen(image->provider) + strlen(probe->name) + strlen(arguments) + 3,
		.n_type = NT_STAPSDT,
	};
	put(image, &header, sizeof(header));
	put_string(image, "stapsdt");
	put(image, addresses, sizeof(addresses));
	put_string(image, image->provider);
	put_string(image, probe->name);
	put_string(image, arguments);
	align(image, 4);
}

static void put_notes(struct image *image)
{
	size_t index = 0;
	for (const struct image_probe *probe = image->probes; probe; probe = probe->next)
		put_note(image, probe, index++);
}

/* Each stub is named after its probe. */
static void put_symbols(struct image *image)
{
	Elf64_Sym symbol = {
		.st_name = 1,
		.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
		.st_shndx = TEXT,
		.st_value = start_of(image, TEXT),
		.st_size = IMAGE_STUB_SIZE,
	};
	put_null_symbol(image);
	for (const struct image_probe *probe = image->probes; probe; probe = probe->next) {
		put(image, &symbol, sizeof(symbol));
		symbol.st_name += strlen(probe->name) + 1;
		symbol.st_value += IMAGE_STUB_SIZE;
	}
}

static void put_symbol_names(struct image *image)
{
	put_zero_byte(image);
	for (const struct image_probe *probe = image->probes; probe; probe = probe->next)
		put_string(image, probe->name);
}

static void put_section_names(struct image *image);

static const struct section_kind {
	const char *name;
	void (*put)(struct image *image);
	uint32_t type;
	uint32_t flags;
	uint32_t alignment;
	enum section link;
	uint32_t entry_size;
} section_kinds[SECTION_COUNT] = {
	[NONE] = { "" },
	[BUILD_ID] = { ".note.gnu.build-id", put_build_id, SHT_NOTE, SHF_ALLOC, 4 },
	[HASH] = { ".hash", put_hash, SHT_HASH, SHF_ALLOC, 8, DYNSYM, sizeof(uint32_t) },
	[DYNSYM] = { ".dynsym", put_null_symbol, SHT_DYNSYM, SHF_ALLOC, 8, DYNSTR, sizeof(Elf64_Sym) },
	[DYNSTR] = { ".dynstr", put_zero_byte, SHT_STRTAB, SHF_ALLOC, 1 },
	[TEXT] = { ".text", put_stubs, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, IMAGE_STUB_SIZE },
	[BASE] = { ".stapsdt.base", put_zero_byte, SHT_PROGBITS, SHF_ALLOC, 1 },
	[EH_FRAME_HDR] = { ".eh_frame_hdr", put_unwind_index, SHT_PROGBITS, SHF_ALLOC, 4 },
	[EH_FRAME] = { ".eh_frame", put_unwind_rules, SHT_PROGBITS, SHF_ALLOC, 8 },
	[PROBES] = { ".probes", put_semaphores, SHT_PROGBITS, SHF_ALLOC | SHF_WRITE, 2 },
	[DYNAMIC] = { ".dynamic", put_dynamic, SHT_DYNAMIC, SHF_ALLOC | SHF_WRITE, 8, DYNSTR, sizeof(Elf64_Dyn) },
	[NOTES] = { ".note.stapsdt", put_notes, SHT_NOTE, 0, 4 },
	[SYMTAB] = { ".symtab", put_symbols, SHT_SYMTAB, 0, 8, STRTAB, sizeof(Elf64_Sym) },
	[STRTAB] = { ".strtab", put_symbol_names, SHT_STRTAB, 0, 1 },
	[SHSTRTAB] = { ".shstrtab", put_section_names, SHT_STRTAB, 0, 1 },
};

static void put_section_names(struct image *image)
{
	for (enum section i = NONE; i < SECTION_COUNT; i++) {
		image->sections[i].sh_name = image->size - start_of(image, SHSTRTAB);
		put_string(image, section_kinds[i].name);
	}
}

static void put_section(struct image *image, enum section section)
{
	const struct section_kind *kind = &section_kinds[section];
	Elf64_Shdr *header = &image->sections[section];
	align(image, section == PROBES ? image->page_size : kind->alignment);
	header->sh_type = kind->type;
	header->sh_flags = kind->flags;
	header->sh_addr = kind->flags & SHF_ALLOC ? image->size : 0;
	header->sh_offset = image->size;
	header->sh_link = kind->link;
	header->sh_info = kind->type == SHT_SYMTAB || kind->type == SHT_DYNSYM; /* The first global symbol. */
	header->sh_addralign = kind->alignment;
	header->sh_entsize = kind->entry_size;
	kind->put(image);
	header->sh_size = image->size - header->sh_offset;
}

static Elf64_Phdr segment(uint32_t type, uint32_t flags, size_t start, size_t end, size_t alignment)
{
	return (Elf64_Phdr){ type, flags, start, start, start, end - start, end - start, alignment };
}

static void put_headers(struct image *image)
{
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = MACHINE,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(Elf64_Ehdr),
		.e_shoff = image->section_table,
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = SEGMENT_COUNT,
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = SECTION_COUNT,
		.e_shstrndx = SHSTRTAB,
	};
	const Elf64_Phdr segments[SEGMENT_COUNT] = {
		segment(PT_LOAD, PF_R | PF_X, 0, end_of(image, EH_FRAME), image->page_size),
		segment(PT_LOAD, PF_R | PF_W, start_of(image, PROBES), end_of(image, DYNAMIC), image->page_size),
		segment(PT_DYNAMIC, PF_R | PF_W, start_of(image, DYNAMIC), end_of(image, DYNAMIC), 8),
		segment(PT_GNU_EH_FRAME, PF_R, start_of(image, EH_FRAME_HDR), end_of(image, EH_FRAME_HDR), 4),
		segment(PT_NOTE, PF_R, start_of(image, BUILD_ID), end_of(image, BUILD_ID), 4),
		/* Without this, the loader would make every stack of the process executable. */
		segment(PT_GNU_STACK, PF_R | PF_W, 0, 0, 16),
	};
	put(image, &header, sizeof(header));
	put(image, segments, sizeof(segments));
}

static void put_file(struct image *image)
{
	image->size = 0;
	put_headers(image);
	for (enum section section = NONE + 1; section < SECTION_COUNT; section++)
		put_section(image, section);
	align(image, 8);
	image->section_table = image->size;
	put(image, image->sections, sizeof(image->sections));
}

static int write_all(int fd, const char *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = write(fd, bytes + done, size - done);
		if (written >= 0)
			done += written;
		else if (errno != EINTR)
			return -errno;
	}
	return 0;
}

int dowse_image_write(int fd, const char *provider, const struct image_probe *probes, struct image_layout *layout)
{
	struct image image = { .provider = provider, .probes = probes, .page_size = sysconf(_SC_PAGESIZE) };
	put_file(&image);
	image.bytes = calloc(1, image.size);
	if (!image.bytes)
		return -ENOMEM;
	put_file(&image);
	fill_build_id(&image);

	*layout = (struct image_layout){ .stubs = start_of(&image, TEXT), .semaphores = start_of(&image, PROBES) };
	int status = write_all(fd, image.bytes, image.size);
	free(image.bytes);
	return status;
}
