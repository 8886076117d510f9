/* The layouts are those of Apple's <mach-o/fat.h> and <mach-o/loader.h>. A universal header is big-endian. */
#include "binary/object/macho.h"

#include "base/text.h"

#define MAGIC_32 0xfeedfaceU
#define MAGIC_64 0xfeedfacfU
#define MAGIC_UNIVERSAL 0xcafebabeU
#define MAGIC_UNIVERSAL_64 0xcafebabfU
#define COMMAND_IS_REQUIRED 0x80000000U

enum {
	/* A Java class starts as a universal file does, and has its version, 45 or more, in the place of the count. */
	SLICES_MAX = 44,
	SYMBOL_SIZE = 16,
};

enum command_type {
	COMMAND_SYMBOLS = 0x2,
	COMMAND_LIBRARY = 0xc,
	COMMAND_SEGMENT = 0x19,
	COMMAND_RUN_PATH = 0x1c,
	COMMAND_REEXPORTED_LIBRARY = 0x1f,
	COMMAND_FUNCTION_STARTS = 0x26,
};

struct file_header {
	uint32_t magic, cpu, cpu_variant, file_type, command_count, commands_size, flags, reserved;
};

struct segment_header {
	char name[16];
	uint64_t address, memory_size, offset, file_size;
	uint32_t most_protection, protection, section_count, flags;
};

struct section_header {
	char name[16], segment[16];
	uint64_t address, size;
	uint32_t offset, alignment, relocations, relocation_count, flags, reserved[3];
};

struct slice_reader {
	struct reader bytes;
	struct arena *arena;
	struct macho_slice *slice;
};

static bool read_big_endian(struct reader *reader, size_t size, uint64_t *out)
{
	uint8_t byte;
	for (*out = 0; size > 0 && read_u8(reader, &byte); size--)
		*out = *out << 8 | byte;
	return size == 0;
}

static bool part_of(struct reader whole, uint64_t offset, uint64_t size, struct reader *out)
{
	return reader_seek(&whole, offset) && read_slice(&whole, size, out);
}

static bool is_thin_magic(uint32_t magic)
{
	return magic == MAGIC_32 || magic == MAGIC_64;
}

static bool is_universal_magic(uint64_t magic)
{
	return magic == MAGIC_UNIVERSAL || magic == MAGIC_UNIVERSAL_64;
}

bool macho_detect(struct reader bytes)
{
	uint64_t magic, count;
	if (!read_big_endian(&bytes, sizeof(uint32_t), &magic))
		return false;
	if (is_universal_magic(magic))
		return !read_big_endian(&bytes, sizeof(uint32_t), &count) || count <= SLICES_MAX;
	return is_thin_magic(magic) || is_thin_magic(__builtin_bswap32(magic));
}

/* Each of the next readers returns what is wrong, or NULL. */
static const char *read_segment(struct slice_reader *reader, struct reader command)
{
	struct segment_header segment;
	struct reader contents;
	if (!read_bytes(&command, sizeof(segment), &segment))
		return "a load command is too short";
	if (!part_of(reader->bytes, segment.offset, segment.file_size, &contents))
		return "a segment reaches past its end";
	if (strncmp(segment.name, "__TEXT", sizeof(segment.name)) == 0)
		reader->slice->base = segment.address;

	for (uint32_t i = 0; i < segment.section_count; i++) {
		struct section_header header;
		if (!read_bytes(&command, sizeof(header), &header))
			return "a segment has fewer sections than it claims";
		struct macho_section section = { .address = header.address,
						 .bytes = reader_of(reader->bytes.start, 0) };
		memcpy(section.name, header.name, sizeof(header.name));
		memcpy(section.segment, header.segment, sizeof(header.segment));
		if (header.offset && !part_of(reader->bytes, header.offset, header.size, &section.bytes))
			return "a section reaches past its end";
		ARENA_PUSH(reader->arena, &reader->slice->sections, section);
	}
	return NULL;
}

static const char *read_table(const struct slice_reader *reader, struct reader command, size_t item_size,
			      struct reader *out)
{
	uint32_t offset, count;
	if (!read_u32(&command, &offset) || !read_u32(&command, &count))
		return "a load command is too short";
	return part_of(reader->bytes, offset, (uint64_t)count * item_size, out) ? NULL : "a table reaches past its end";
}

static const char *read_path(const struct slice_reader *reader, struct reader command, struct string_list *paths)
{
	uint32_t offset;
	const char *path;
	if (!read_u32(&command, &offset) || !reader_seek(&command, offset) || !read_string(&command, &path))
		return "a library's path has no end";
	ARENA_PUSH(reader->arena, paths, arena_strdup(reader->arena, path));
	return NULL;
}

static const char *read_command(struct slice_reader *reader, struct reader *commands)
{
	struct reader ahead = *commands, command;
	uint32_t type, size;
	if (!read_u32(&ahead, &type) || !read_u32(&ahead, &size) || !read_slice(commands, size, &command) ||
	    !reader_skip(&command, sizeof(type) + sizeof(size)))
		return "a load command has an impossible size";
	switch (type & ~COMMAND_IS_REQUIRED) {
	case COMMAND_SEGMENT:
		return read_segment(reader, command);
	case COMMAND_SYMBOLS:
		return read_table(reader, command, SYMBOL_SIZE, &reader->slice->symbols);
	case COMMAND_FUNCTION_STARTS:
		return read_table(reader, command, 1, &reader->slice->function_starts);
	case COMMAND_LIBRARY:
	case COMMAND_REEXPORTED_LIBRARY:
		return read_path(reader, command, &reader->slice->libraries);
	case COMMAND_RUN_PATH:
		return read_path(reader, command, &reader->slice->run_paths);
	default:
		return NULL;
	}
}

static const char *read_thin(struct reader bytes, struct arena *arena, struct macho_slices *out)
{
	struct slice_reader reader = { bytes, arena, ARENA_PUSH(arena, out, { 0 }) };
	struct file_header header;
	if (!read_bytes(&bytes, sizeof(header), &header))
		return "it ends inside a Mach-O header";
	bool is_swapped = is_thin_magic(__builtin_bswap32(header.magic));
	if (!is_swapped && !is_thin_magic(header.magic))
		return "one of its slices is not Mach-O";
	reader.slice->cpu = is_swapped ? __builtin_bswap32(header.cpu) : header.cpu;
	if (header.magic != MAGIC_64)
		return NULL;

	struct reader commands;
	if (!read_slice(&bytes, header.commands_size, &commands))
		return "its load commands reach past its end";
	const char *fault = NULL;
	for (uint32_t i = 0; i < header.command_count && !fault; i++)
		fault = read_command(&reader, &commands);
	return fault;
}

static const char *read_universal(struct reader bytes, size_t word, struct arena *arena, struct macho_slices *out)
{
	struct reader table = bytes;
	uint64_t count;
	if (!reader_skip(&table, sizeof(uint32_t)) || !read_big_endian(&table, sizeof(uint32_t), &count))
		return "it ends inside its list of architectures";
	const char *fault = count && count <= SLICES_MAX ? NULL : "its number of architectures is impossible";
	for (uint64_t i = 0; i < count && !fault; i++) {
		/* Each row has the CPU and its variant, the offset and the size, and the alignment. */
		uint64_t offset, size;
		struct reader slice;
		if (!reader_skip(&table, 2 * sizeof(uint32_t)) || !read_big_endian(&table, word, &offset) ||
		    !read_big_endian(&table, word, &size) || !reader_skip(&table, word))
			return "it ends inside its list of architectures";
		fault = part_of(bytes, offset, size, &slice) ? read_thin(slice, arena, out)
							     : "one of its slices reaches past its end";
	}
	return fault;
}

struct error *macho_read(struct reader bytes, const char *name, struct arena *arena, struct macho_slices *out)
{
	struct reader ahead = bytes;
	uint64_t magic;
	const char *fault;
	if (read_big_endian(&ahead, sizeof(uint32_t), &magic) && is_universal_magic(magic))
		fault = read_universal(bytes, magic == MAGIC_UNIVERSAL ? sizeof(uint32_t) : sizeof(uint64_t), arena,
				       out);
	else
		fault = read_thin(bytes, arena, out);
	return fault ? error_new("%s is cut or corrupt: %s", name, fault) : NULL;
}

const char *macho_cpu_name(uint32_t cpu)
{
	switch (cpu) {
	case MACHO_X86_64:
		return "x86_64";
	case MACHO_ARM64:
		return "arm64";
	case MACHO_I386:
		return "i386";
	case MACHO_ARM:
		return "arm";
	case MACHO_POWERPC:
	case MACHO_POWERPC | MACHO_CPU_64_BIT:
		return "ppc";
	default:
		return "unknown";
	}
}

const struct macho_section *macho_find_section(const struct macho_slice *slice, const char *prefix)
{
	VEC_FOR (section, &slice->sections) {
		if (text_starts_with(section->name, prefix))
			return section;
	}
	return NULL;
}
