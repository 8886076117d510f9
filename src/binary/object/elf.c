/*
 * Files are mapped rather than read, because a profile touches a few pages of debug information that can fill
 * gigabytes. The price is SIGBUS if someone truncates the file, as `cp new old` does. The handler below puts a page of
 * zeros in the place of the lost one, so that the reader sees corrupt data, which it has to cope with anyway.
 * One more page of zeros follows each mapping, so that a string ends even if its NUL is overwritten after the check.
 */
#include "binary/object/elf.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/text.h"
#include "binary/object/untrusted.h"

#ifndef MAP_NORESERVE
#define MAP_NORESERVE 0 /* FreeBSD reserves nothing anyway. */
#endif

/* Deflate shrinks by 1,032 times at best, so a section that claims more is lying, perhaps to exhaust our memory. */
enum { INFLATION_MAX = 1032, ZEROS_AFTER_INFLATED = 16 };
/* Not every <elf.h> has these. */
enum { COMPRESSED_ZLIB = 1, COMPRESSED_ZSTD = 2 };

struct inflated {
	size_t size;
	uint8_t data[];
};

struct mapped_elf {
	struct elf_file file;
	atomic_uint references;
	struct arena arena;
	Elf *handle;
	void *mapping;
	size_t mapping_size;
	struct timespec modified;
	_Atomic(struct inflated *) *inflated; /* By section index. */
};

static struct mapped_elf *mapped(const struct elf_file *file)
{
	return CONTAINER_OF(file, struct mapped_elf, file);
}

static void replace_lost_page(int number, siginfo_t *info, UNUSED void *context)
{
	size_t page_size = getpagesize();
	char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % page_size;
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
	if (info->si_code == BUS_ADRERR && mmap(page, page_size, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED)
		return;
	signal(number, SIG_DFL);
	raise(number);
}

static struct mapped_elf *mapped_elf_new(int fd, const char *path)
{
	struct mapped_elf *elf = NEW(struct mapped_elf);
	elf->references = 1;
	elf->file.fd = fd;
	elf->file.root = -1;
	elf->file.path = arena_strdup(&elf->arena, path);
	elf->file.name = path_basename(elf->file.path);
	return elf;
}

/* Writable, though private, because libelf takes what it is given in memory as its own to change. */
static struct error *map_bytes(struct mapped_elf *elf, size_t size)
{
	int protection = PROT_READ | PROT_WRITE;
	int flags = MAP_PRIVATE | MAP_NORESERVE;
	elf->mapping_size = align_up(size, getpagesize()) + getpagesize();
	void *mapping = mmap(NULL, elf->mapping_size, protection, flags | MAP_ANONYMOUS, -1, 0);
	if (mapping == MAP_FAILED)
		return error_errno(errno, "cannot map %s", elf->file.path);
	elf->mapping = mapping;
	elf->file.bytes = reader_of(mapping, size);
	if (elf->file.fd < 0 || size == 0)
		return NULL;

	sigaction(SIGBUS, &(struct sigaction){ .sa_sigaction = replace_lost_page, .sa_flags = SA_SIGINFO }, NULL);
	if (mmap(mapping, size, protection, flags | MAP_FIXED, elf->file.fd, 0) == MAP_FAILED)
		return error_errno(errno, "cannot map %s", elf->file.path);
	return NULL;
}

static bool slice(const struct elf_file *file, uint64_t offset, uint64_t size, struct reader *out)
{
	struct reader bytes = file->bytes;
	return reader_seek(&bytes, offset) && read_slice(&bytes, size, out);
}

static bool has_bytes(const struct elf_file *file, uint64_t offset, uint64_t size)
{
	struct reader unused;
	return size == 0 || slice(file, offset, size, &unused);
}

static void read_segments(struct mapped_elf *elf)
{
	size_t count = 0;
	if (elf_getphdrnum(elf->handle, &count) < 0)
		return;
	GElf_Phdr header;
	for (size_t i = 0; i < count && gelf_getphdr(elf->handle, i, &header); i++) {
		struct elf_segment segment = {
			.type = header.p_type,
			.flags = header.p_flags,
			.offset = header.p_offset,
			.address = header.p_vaddr,
			.file_size = header.p_filesz,
			.memory_size = header.p_memsz,
			.alignment = header.p_align,
		};
		ARENA_PUSH(&elf->arena, &elf->file.segments, segment);
	}
}

static void read_sections(struct mapped_elf *elf)
{
	size_t count = 0;
	size_t names = 0;
	if (elf_getshdrnum(elf->handle, &count) < 0 || elf_getshdrstrndx(elf->handle, &names) < 0)
		return;
	GElf_Shdr header;
	for (size_t i = 0; i < count && gelf_getshdr(elf_getscn(elf->handle, i), &header); i++) {
		const char *name = elf_strptr(elf->handle, names, header.sh_name);
		struct elf_section section = {
			.name = name ? name : "",
			.type = header.sh_type,
			.link = header.sh_link,
			.flags = header.sh_flags,
			.offset = header.sh_offset,
			.address = header.sh_addr,
			.size = header.sh_size,
			.alignment = header.sh_addralign,
			.entry_size = header.sh_entsize,
		};
		ARENA_PUSH(&elf->arena, &elf->file.sections, section);
	}
	elf->inflated = arena_alloc(&elf->arena, elf->file.sections.count * sizeof(*elf->inflated));
}

static bool is_cut(const struct elf_file *file, const GElf_Ehdr *header)
{
	if (!has_bytes(file, header->e_phoff, (uint64_t)header->e_phnum * header->e_phentsize) ||
	    !has_bytes(file, header->e_shoff, (uint64_t)header->e_shnum * header->e_shentsize))
		return true;
	VEC_FOR (section, &file->sections) {
		if (section->type != SHT_NOBITS && !has_bytes(file, section->offset, section->size))
			return true;
	}
	/* A debug file keeps the segments of its original, so they count only where there are no sections. */
	VEC_FOR (segment, &file->segments) {
		if (file->sections.count == 0 && !has_bytes(file, segment->offset, segment->file_size))
			return true;
	}
	return false;
}

static void read_identity(struct mapped_elf *elf)
{
	struct elf_file *file = &elf->file;
	struct reader bytes;
	const char *interpreter = NULL;
	if (elf_segment_bytes(file, elf_find_segment(file, PT_INTERP), &bytes) && read_string(&bytes, &interpreter))
		file->interpreter = arena_strdup(&elf->arena, interpreter);

	struct elf_notes notes = { .file = file };
	struct elf_note note;
	while (elf_next_note(&notes, &note)) {
		size_t size = reader_left(&note.data);
		if (note.type == NT_GNU_BUILD_ID && text_equal(note.owner, "GNU") && size > 0) {
			file->build_id = reader_of(arena_copy(&elf->arena, note.data.at, size), size);
			break;
		}
	}
}

static struct error *parse(struct mapped_elf *elf)
{
	struct elf_file *file = &elf->file;
	size_t size = reader_left(&file->bytes);
	if (size < SELFMAG || memcmp(elf->mapping, ELFMAG, SELFMAG) != 0) {
		struct error *error = error_new("%s is not an ELF file", file->path);
		error->code = ENOEXEC;
		return error;
	}
	elf_version(EV_CURRENT);
	elf->handle = elf_memory(elf->mapping, size);
	GElf_Ehdr header;
	if (!elf->handle || !gelf_getehdr(elf->handle, &header))
		return error_new("%s is cut or corrupt: its ELF header cannot be read", file->path);
	if (header.e_ident[EI_DATA] != ELFDATA2LSB)
		return error_new("%s is for a big-endian machine", file->path);

	file->machine = header.e_machine;
	file->type = header.e_type;
	file->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
	file->entry = header.e_entry;
	read_segments(elf);
	read_sections(elf);
	file->is_cut = is_cut(file, &header);
	read_identity(elf);
	return NULL;
}

struct error *elf_file_from_fd(int fd, const char *path, struct elf_file **out)
{
	AUTO_ELF struct elf_file *file = &mapped_elf_new(fd, path)->file;
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_errno(errno, "cannot read %s", path);
	if (!S_ISREG(status.st_mode))
		return error_new("%s is not a regular file", path);
	mapped(file)->modified = status.st_mtim;
	TRY(map_bytes(mapped(file), status.st_size));
	TRY(parse(mapped(file)));
	*out = TAKE(file);
	return NULL;
}

struct error *elf_file_open(const char *path, struct elf_file **out)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return error_errno(errno, "cannot open %s", path);
	return elf_file_from_fd(fd, path, out);
}

struct error *elf_file_from_memory(const void *data, size_t size, const char *path, struct elf_file **out)
{
	AUTO_ELF struct elf_file *file = &mapped_elf_new(-1, path)->file;
	TRY(map_bytes(mapped(file), size));
	if (size > 0)
		memcpy(mapped(file)->mapping, data, size);
	TRY(parse(mapped(file)));
	*out = TAKE(file);
	return NULL;
}

void elf_file_set_root(struct elf_file *file, int root)
{
	if (file->root < 0 && root >= 0 && !is_our_root(root))
		file->root = fcntl(root, F_DUPFD_CLOEXEC, 0);
}

struct elf_file *elf_file_ref(struct elf_file *file)
{
	mapped(file)->references++;
	return file;
}

void elf_file_unref(struct elf_file *file)
{
	if (!file || --mapped(file)->references > 0)
		return;
	struct mapped_elf *elf = mapped(file);
	for (size_t i = 0; i < file->sections.count; i++)
		free(elf->inflated[i]);
	elf_end(elf->handle);
	if (elf->mapping)
		munmap(elf->mapping, elf->mapping_size);
	elf_file_close_fd(file);
	if (file->root >= 0)
		close(file->root);
	arena_deinit(&elf->arena);
	free(elf);
}

bool elf_file_is_shared(const struct elf_file *file)
{
	return mapped(file)->references > 1;
}

void elf_file_close_fd(struct elf_file *file)
{
	if (file->fd >= 0)
		close(take_fd(&file->fd));
}

bool elf_file_has_changed(const struct elf_file *file)
{
	const struct timespec *opened = &mapped(file)->modified;
	struct stat now;
	return file->fd >= 0 && fstat(file->fd, &now) == 0 &&
	       ((size_t)now.st_size != reader_left(&file->bytes) || now.st_mtim.tv_sec != opened->tv_sec ||
		now.st_mtim.tv_nsec != opened->tv_nsec);
}

bool elf_is_debug_only(const struct elf_file *file)
{
	VEC_FOR (section, &file->sections) {
		if (section->flags & SHF_EXECINSTR)
			return section->type == SHT_NOBITS;
	}
	return false;
}

uint64_t elf_file_modified_ns(const struct elf_file *file)
{
	return (uint64_t)mapped(file)->modified.tv_sec * NS_PER_SECOND + mapped(file)->modified.tv_nsec;
}

struct Elf *elf_file_handle(const struct elf_file *file)
{
	return (struct Elf *)mapped(file)->handle; /* FreeBSD's libelf has another tag. */
}

const char *elf_machine_name(uint16_t machine)
{
	static const struct {
		uint16_t machine;
		const char *name;
	} names[] = {
		{ EM_X86_64, "x86-64" }, { EM_AARCH64, "arm64" }, { EM_386, "i386" },  { EM_ARM, "arm" },
		{ EM_RISCV, "riscv" },	 { EM_PPC64, "ppc64" },	  { EM_S390, "s390" }, { EM_MIPS, "mips" },
	};
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		if (names[i].machine == machine)
			return names[i].name;
	}
	return "an unknown architecture";
}

bool elf_offset_to_address(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
	VEC_FOR (segment, &file->segments) {
		if (segment->type == PT_LOAD && offset - segment->offset < segment->file_size) {
			*address = offset - segment->offset + segment->address;
			return true;
		}
	}
	return false;
}

static const struct elf_segment *segment_at(const struct elf_file *file, uint64_t address)
{
	VEC_FOR (segment, &file->segments) {
		if (segment->type == PT_LOAD && address - segment->address < segment->file_size)
			return segment;
	}
	return NULL;
}

bool elf_address_to_offset(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
	const struct elf_segment *segment = segment_at(file, address);
	if (segment)
		*offset = address - segment->address + segment->offset;
	return segment;
}

bool elf_bytes_at(const struct elf_file *file, uint64_t address, struct reader *out)
{
	const struct elf_segment *segment = segment_at(file, address);
	if (!segment)
		return false;
	uint64_t skipped = address - segment->address;
	struct reader bytes = file->bytes;
	return reader_seek(&bytes, segment->offset) && reader_skip(&bytes, skipped) &&
	       read_slice(&bytes, MIN(segment->file_size - skipped, reader_left(&bytes)), out);
}

bool elf_section_has(const struct elf_file *file, const struct elf_section *section, uint64_t address)
{
	uint64_t offset;
	return section->flags & SHF_ALLOC && section->type != SHT_NOBITS &&
	       address - section->address < section->size && elf_address_to_offset(file, section->address, &offset) &&
	       offset == section->offset;
}

const struct elf_segment *elf_find_segment(const struct elf_file *file, uint32_t type)
{
	VEC_FOR (segment, &file->segments) {
		if (segment->type == type)
			return segment;
	}
	return NULL;
}

const struct elf_section *elf_find_section(const struct elf_file *file, const char *name)
{
	VEC_FOR (section, &file->sections) {
		if (text_equal(section->name, name))
			return section;
	}
	return NULL;
}

bool elf_segment_bytes(const struct elf_file *file, const struct elf_segment *segment, struct reader *out)
{
	return segment && slice(file, segment->offset, segment->file_size, out);
}

bool elf_section_raw_bytes(const struct elf_file *file, const struct elf_section *section, struct reader *out)
{
	return section && section->type != SHT_NOBITS && slice(file, section->offset, section->size, out);
}

struct compression {
	uint32_t type;
	uint64_t size;
};

static bool read_compression(const struct elf_file *file, const struct elf_section *section, struct reader *bytes,
			     struct compression *out)
{
	uint32_t small_size = 0;
	if (!(section->flags & SHF_COMPRESSED)) {
		/* GNU's older form: "ZLIB", and a big-endian size. */
		bool has_size = reader_skip(bytes, strlen("ZLIB")) && read_u64(bytes, &out->size);
		*out = (struct compression){ .type = COMPRESSED_ZLIB, .size = __builtin_bswap64(out->size) };
		return has_size;
	}
	if (file->is_64_bit)
		return read_u32(bytes, &out->type) && reader_skip(bytes, sizeof(uint32_t)) &&
		       read_u64(bytes, &out->size) && reader_skip(bytes, sizeof(uint64_t));
	bool has_size =
		read_u32(bytes, &out->type) && read_u32(bytes, &small_size) && reader_skip(bytes, sizeof(uint32_t));
	out->size = small_size;
	return has_size;
}

static struct inflated *inflate_section(const struct elf_file *file, const struct elf_section *section,
					struct reader bytes)
{
	struct compression compression = { 0 };
	if (!read_compression(file, section, &bytes, &compression) || compression.size / INFLATION_MAX > section->size)
		return NULL;
	AUTO_FREE struct inflated *inflated = calloc(1, sizeof(*inflated) + compression.size + ZEROS_AFTER_INFLATED);
	if (!inflated)
		return NULL;
	uLongf size = inflated->size = compression.size;
	bool is_inflated = false;
	if (compression.type == COMPRESSED_ZLIB)
		is_inflated = uncompress(inflated->data, &size, bytes.at, reader_left(&bytes)) == Z_OK;
	else if (compression.type == COMPRESSED_ZSTD)
		is_inflated =
			!ZSTD_isError(size = ZSTD_decompress(inflated->data, size, bytes.at, reader_left(&bytes)));
	return is_inflated && size == compression.size ? TAKE(inflated) : NULL;
}

bool elf_section_bytes(struct elf_file *file, const struct elf_section *section, struct reader *out)
{
	if (!elf_section_raw_bytes(file, section, out))
		return false;
	if (!(section->flags & SHF_COMPRESSED) && !text_starts_with(section->name, ".zdebug_"))
		return true;
	_Atomic(struct inflated *) *slot = &mapped(file)->inflated[section - file->sections.items];
	if (!*slot) {
		/* Another thread may get there first. */
		struct inflated *ours = inflate_section(file, section, *out), *none = NULL;
		if (!atomic_compare_exchange_strong(slot, &none, ours))
			free(ours);
	}
	const struct inflated *inflated = *slot;
	if (inflated)
		*out = reader_of(inflated->data, inflated->size);
	return inflated;
}
